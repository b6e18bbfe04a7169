#pragma once

#include <spool/core/dtype.h>
#include <spool/core/shape.h>
#include <spool/core/storage.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

namespace spool::detail {

/// Steps between neighbours along each axis, in elements.
using Strides = Extents;

/// A permutation of the axes. As a memory order, it runs from the slowest axis to the fastest.
using AxisOrder = SmallVector<int, 8>;

/// What code other than a kernel does with an Array's elements.
enum class Access : uint8_t {
  read,    ///< reads them once
  expose,  ///< keeps their address, and may read or write there at any time
  write,   ///< the same, in order to write
};

/// A strided window on a Storage. Copies and views share the elements.
///
/// Axes are non-negative here, and arguments are trusted: the ops check them.
class Array {
 public:
  /// Uninitialized and row-major, or dense in the given order.
  Array(const Shape& shape, DType dtype, Device device = {}) : Array(shape, dtype, device, false) {}
  Array(const Shape& shape, DType dtype, const AxisOrder& order, Device device = {});

  /// Uninitialized and dense, with the shape and the memory order of `model`.
  static Array like(const Array& model, DType dtype, Device device);
  static Array like(const Array& model, DType dtype) { return like(model, dtype, model.device_); }
  static Array like(const Array& model) { return like(model, model.dtype_); }

  /// Uninitialized and row-major on the CPU, for the host to fill before any instruction uses it.
  static Array for_host(const Shape& shape, DType dtype) { return {shape, dtype, Device(), true}; }

  /// Row-major, from the start of a storage that is there.
  static Array on_storage(Storage& storage, const Shape& shape, DType dtype, Device device);
  /// Row-major, on the caller's memory.
  static Array borrow(const void* data, const Shape& shape, DType dtype, bool read_only);

  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  int64_t size(int axis) const { return shape_.begin()[axis]; }
  int64_t stride(int axis) const { return strides_[axis]; }
  int64_t numel() const { return numel_; }
  DType dtype() const { return dtype_; }
  Storage& storage() const { return *storage_; }

  Device device() const { return device_; }
  /// The bytes from the storage's start to the first element.
  int64_t offset() const { return offset_; }

  /// The first element, for a user's own code: on a device, in the storage's mirror.
  std::byte* expose(bool for_writing) const {
    reached(Access::expose).storage_->note(for_writing ? Storage::writes : Storage::reads);
    return storage_->expose(for_writing) + offset_;
  }
  /// Code other than a kernel calls this before bytes(), so that work that was put off runs first.
  const Array& reached(Access access) const;
  /// The first element of an array on the CPU.
  std::byte* bytes() const { return storage_->data() + offset_; }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(bytes());
  }

  /// The elements of a row-major array.
  template <class T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<size_t>(numel_)};
  }

  bool is_row_major() const { return row_major_; }
  /// Whether the elements fill one block without gaps, in any order of the axes.
  bool is_dense() const { return row_major_ || is_dense_in_some_order(); }
  /// Whether one element stands at several positions.
  bool is_expanded() const;
  /// Whether this is the only window on its storage, and shows all of it.
  bool owns_storage() const {
    return storage_->has_one_owner() && !storage_->borrowed() &&
           storage_->bytes() == static_cast<size_t>(numel_ * size_of(dtype_)) && is_dense();
  }
  /// The same for all the arrays that start at one element, and for no other.
  std::pair<const void*, int64_t> start() const;
  /// Whether a write to one might change the other.
  bool may_overlap(const Array& other) const;
  AxisOrder memory_order() const;

  /// Any window on the same storage, `offset` elements after this one's start.
  Array view(Shape shape, Strides strides, int64_t offset = 0) const;
  /// The same window on another storage, `shift` bytes further in.
  Array on(Storage& storage, int64_t shift = 0) const;
  /// Makes this that window.
  void put_on(Storage& storage) { storage_ = Ref<Storage>::share(storage); }
  Array broadcast_to(const Shape& shape) const;
  Array permute(const AxisOrder& order) const;
  Array transpose(int first, int second) const;
  Array slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  Array select(int axis, int64_t index) const;
  Array expand_dims(int axis) const;
  /// The bytes of a row-major array, taken for elements of a dtype whose size divides its own.
  Array as_list_of(DType dtype) const;
  /// The same row-major sequence in another shape, where strides can express it.
  std::optional<Array> try_reshape(const Shape& shape) const;

 private:
  Array(Ref<Storage> storage, int64_t offset, Shape shape, Strides strides, DType dtype,
        Device device);
  Array(const Array& row_major, DType dtype, Device device, std::nullptr_t /*new storage*/);
  Array(const Shape& shape, DType dtype, Device device, bool is_for_host);
  void allocate_storage(bool is_for_host = false);
  bool is_dense_in_some_order() const;

  Ref<Storage> storage_;
  int64_t offset_ = 0;
  Shape shape_;
  Strides strides_;
  int64_t numel_;
  DType dtype_;
  Device device_;
  bool row_major_;
};

/// The bytes of all the Arrays that this thread has allocated so far.
uint64_t array_bytes_made();

/// 0, 1, ... up to `rank`.
AxisOrder row_major_order(int rank);

}  // namespace spool::detail
