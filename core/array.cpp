#include <spool/core/array.h>
#include <spool/core/detail/interception.h>

#include <algorithm>
#include <cstdlib>

namespace spool::detail {
namespace {

constinit thread_local uint64_t bytes_made = 0;

Strides dense_strides(const Shape& shape, const AxisOrder& order) {
  shape.numel();  // refuses a product that would overflow below
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

bool lies_row_major(const Shape& shape, const Strides& strides) {
  int64_t expected = 1;
  for (int axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

[[noreturn, gnu::noinline]] void refuse_bytes(const Shape& shape, DType dtype) {
  throw MemoryError("cannot allocate {} of shape {}: its size in bytes overflows 64 bits", dtype,
                    shape);
}

[[gnu::noinline]] Array in_order_of(const Array& model, DType dtype, Device device) {
  return {model.shape(), dtype, model.memory_order(), device};
}

[[gnu::noinline]] Ref<Storage> make_elsewhere(Device device, size_t bytes, DType dtype,
                                              bool is_for_host) {
  kernels::Interceptor* own = interceptor();
  return own ? own->make_storage(device, bytes, dtype, is_for_host)
             : Storage::make_on(device, bytes, dtype);
}

// The addresses from the lowest element to just past the highest, as start() counts them.
std::pair<int64_t, int64_t> address_range(const Array& array) {
  int64_t low = 0;
  int64_t high = 1;
  for (int axis = 0; axis < array.rank(); ++axis) {
    const int64_t reach = (array.size(axis) - 1) * array.stride(axis);
    (reach < 0 ? low : high) += reach;
  }
  const int64_t start = array.start().second;
  return {start + low * size_of(array.dtype()), start + high * size_of(array.dtype())};
}

}  // namespace

constinit thread_local uint32_t storage_era = 0;
constinit thread_local kernels::Interceptor* threads_interceptor = nullptr;

uint32_t new_storage_era() {
  static constinit std::atomic<uint32_t> eras = 0;
  return ++eras;
}

uint64_t array_bytes_made() { return bytes_made; }

AxisOrder row_major_order(int rank) {
  AxisOrder order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

Array::Array(Ref<Storage> storage, int64_t offset, Shape shape, Strides strides, DType dtype,
             Device device)
    : storage_(std::move(storage)),
      offset_(offset),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      numel_(shape_.numel()),
      dtype_(dtype),
      device_(device),
      row_major_(numel_ == 0 || lies_row_major(shape_, strides_)) {}

Array::Array(const Shape& shape, DType dtype, Device device, bool is_for_host)
    : shape_(shape),
      strides_(shape.size()),
      numel_(shape.numel()),
      dtype_(dtype),
      device_(device),
      row_major_(true) {
  int64_t stride = 1;
  for (int axis = rank(); axis-- > 0;) {
    strides_[axis] = stride;
    stride *= std::max<int64_t>(size(axis), 1);
  }
  allocate_storage(is_for_host);
}

Array::Array(const Shape& shape, DType dtype, const AxisOrder& order, Device device)
    : Array({}, 0, shape, dense_strides(shape, order), dtype, device) {
  allocate_storage();
}

inline Array::Array(const Array& row_major, DType dtype, Device device,
                    std::nullptr_t /*new storage*/)
    : shape_(row_major.shape_),
      strides_(row_major.strides_),
      numel_(row_major.numel_),
      dtype_(dtype),
      device_(device),
      row_major_(true) {
  allocate_storage();
}

inline void Array::allocate_storage(bool is_for_host) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(numel_, size_of(dtype_), &bytes)) {
    refuse_bytes(shape_, dtype_);
  }
  const kernels::Interceptor* own = interceptor();
  const bool is_plain =
      device_.is_cpu() && (!own || (own->lets_small_pass && !is_for_host &&
                                    numel_ < kernels::Interceptor::large_elements));
  storage_ = is_plain ? Storage::make(bytes) : make_elsewhere(device_, bytes, dtype_, is_for_host);
  storage_->era = storage_era;
  bytes_made += bytes;
}

[[gnu::flatten]] Array Array::like(const Array& model, DType dtype, Device device) {
  if (model.row_major_) return {model, dtype, device, nullptr};
  return in_order_of(model, dtype, device);
}

Array Array::on_storage(Storage& storage, const Shape& shape, DType dtype, Device device) {
  const Strides strides = dense_strides(shape, row_major_order(shape.rank()));
  return {Ref<Storage>::share(storage), 0, shape, strides, dtype, device};
}

Array Array::borrow(const void* data, const Shape& shape, DType dtype, bool read_only) {
  auto storage =
      Storage::make_borrowed(static_cast<std::byte*>(const_cast<void*>(data)), read_only);
  return on_storage(*storage, shape, dtype, {});
}

const Array& Array::reached(Access access) const {
  if (kernels::Interceptor* own = interceptor()) own->reach(*this, access);
  storage_->require_memory();
  return *this;
}

bool Array::is_expanded() const {
  if (row_major_) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (size(axis) > 1 && stride(axis) == 0) return true;
  }
  return false;
}

bool Array::is_dense_in_some_order() const { return permute(memory_order()).row_major_; }

// Borrowed storages may share memory, so the CPU's is all one space. A device's storage is its own.
std::pair<const void*, int64_t> Array::start() const {
  if (device_.is_cpu() && !storage_->is_late())
    return {nullptr, reinterpret_cast<intptr_t>(bytes())};
  return {storage_.get(), offset_};
}

bool Array::may_overlap(const Array& other) const {
  if (numel_ == 0 || other.numel_ == 0 || start().first != other.start().first) return false;
  const auto [begin, end] = address_range(*this);
  const auto [other_begin, other_end] = address_range(other);
  return begin < other_end && other_begin < end;
}

AxisOrder Array::memory_order() const {
  AxisOrder order = row_major_order(rank());
  if (row_major_) return order;
  // An axis that goes nowhere in memory keeps its place. The others are sorted around it.
  const auto moves = [&](int axis) { return size(axis) > 1 && stride(axis) != 0; };
  for (int i = 0; i < rank(); ++i) {
    for (int j = i + 1; j < rank() && moves(order[i]); ++j) {
      if (moves(order[j]) && std::abs(stride(order[j])) > std::abs(stride(order[i]))) {
        std::swap(order[i], order[j]);
      }
    }
  }
  return order;
}

Array Array::view(Shape shape, Strides strides, int64_t offset) const {
  Array result(storage_, offset_, std::move(shape), std::move(strides), dtype_, device_);
  if (result.numel_ > 0) result.offset_ += offset * size_of(dtype_);
  return result;
}

Array Array::on(Storage& storage, int64_t shift) const {
  Array result = *this;
  result.storage_ = Ref<Storage>::share(storage);
  result.offset_ += shift;
  return result;
}

Array Array::broadcast_to(const Shape& shape) const {
  Strides strides(shape.size(), 0);
  const int lead = shape.rank() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (size(axis) != 1) strides[lead + axis] = stride(axis);
  }
  return view(shape, std::move(strides));
}

Array Array::permute(const AxisOrder& order) const {
  Shape shape;
  Strides strides;
  for (const int axis : order) {
    shape.push_back(size(axis));
    strides.push_back(stride(axis));
  }
  return view(std::move(shape), std::move(strides));
}

Array Array::transpose(int first, int second) const {
  Array result = *this;
  std::swap(result.shape_[first], result.shape_[second]);
  std::swap(result.strides_[first], result.strides_[second]);
  result.row_major_ = numel_ == 0 || lies_row_major(result.shape_, result.strides_);
  return result;
}

Array Array::slice(int axis, int64_t start, int64_t count, int64_t step) const {
  Strides strides = strides_;
  if (count > 1) strides[axis] *= step;
  return view(shape_.with_size(axis, count), std::move(strides), start * stride(axis));
}

Array Array::select(int axis, int64_t index) const {
  Strides strides = strides_;
  strides.erase(axis);
  return view(shape_.without_axis(axis), std::move(strides), index * stride(axis));
}

Array Array::expand_dims(int axis) const {
  Strides strides = strides_;
  strides.insert(axis, 0);
  return view(shape_.with_axis(axis, 1), std::move(strides));
}

Array Array::as_list_of(DType dtype) const {
  return {storage_, offset_, {numel_ * (size_of(dtype_) / size_of(dtype))}, {1}, dtype, device_};
}

std::optional<Array> Array::try_reshape(const Shape& shape) const {
  if (row_major_) return view(shape, dense_strides(shape, row_major_order(shape.rank())));

  // From the last axis on, each new axis is cut from a run of evenly spaced elements. A run takes
  // in the next old axis when it falls short, which works only if that axis continues it.
  Strides strides(shape.size(), 0);
  int old_axis = rank();
  int64_t run = 1;
  int64_t spacing = 0;
  for (int axis = shape.rank(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      if (size(--old_axis) == 1) continue;
      if (run == 1) spacing = stride(old_axis);
      if (stride(old_axis) != run * spacing) return std::nullopt;
      run *= size(old_axis);
    }
    strides[axis] = spacing;
    spacing *= shape[axis];
    run /= shape[axis];
  }
  return view(shape, std::move(strides));
}

}  // namespace spool::detail
