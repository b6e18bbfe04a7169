#include <spool/core/detail/merge_axes.h>
#include <spool/core/kernels/gpu/call.h>
#include <spool/core/parallel.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace spool::detail::kernels::gpu {
namespace {

// Fewer axes share one compiled kernel.
constexpr int usual_rank = 6;
// Kernels stride over the grid, so this limits no size. It is enough to fill any GPU.
constexpr int64_t most_groups = 32768;

int64_t power_of_two_up_to(int64_t wanted, int64_t most) {
  return static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
}

bool is_huge(int64_t count) { return count > std::numeric_limits<int32_t>::max(); }

bool is_on_device(const Array* array) { return array && !array->device().is_cpu(); }

int64_t start_of(const Array* array) {
  return is_on_device(array) ? array->offset() / size_of(array->dtype()) : 0;
}

}  // namespace

// Neighbouring threads read neighbouring elements, in runs that make whole transactions.
Teams::Teams(int64_t items, int64_t length, bool along) {
  constexpr int64_t run = 32;
  const int64_t enough = divide_up(length, 4);
  lanes = along ? power_of_two_up_to(std::max(enough, std::min(length, run)), group_size)
                : power_of_two_up_to(enough, group_size / power_of_two_up_to(items, run));
  apart = along ? 1 : group_size / lanes;
}

Call& Call::integers(std::initializer_list<int64_t> values) {
  for (const int64_t value : values) values_.emplace_back().words[0] = value;
  return *this;
}

Call& Call::numbers(std::initializer_list<Scalar> values, std::optional<DType> type) {
  for (const Scalar& number : values) {
    dispatch_stored(type.value_or(arithmetic_type(variant_.type)), [&]<class T>() {
      const T converted = as_element<T>(number);
      Value& value = values_.emplace_back();
      value.bytes = sizeof(T);
      std::memcpy(value.words.data(), &converted, sizeof(T));
    });
  }
  return *this;
}

Call& Call::record(std::initializer_list<int64_t> members) {
  Value& value = values_.emplace_back();
  std::ranges::copy(members, value.words.begin());
  value.bytes = members.size() * sizeof(int64_t);
  return *this;
}

Call& Call::buffer(Buffer handle) {
  static_assert(sizeof(Buffer) == sizeof(int64_t));
  return integers({reinterpret_cast<intptr_t>(handle)});
}

// Each write that a user could see raises the version first. A new result's is still 0.
Call& Call::guard(const Array& target) {
  return buffer(target.storage().version() != 0 ? gpu_.fault() : nullptr);
}

Call& Call::dense(Operands arrays) {
  for (const Array* array : arrays)
    buffer(array ? buffer_of(*array) : nullptr).integers({start_of(array)});
  return *this;
}

Call& Call::walk(const Shape& shape, const AxisOrder& order, Operands arrays) {
  return add_walk(shape, order, arrays, true);
}

Call& Call::walk_again(const Shape& shape, const AxisOrder& order, Operands arrays) {
  return add_walk(shape, order, arrays, false);
}

Call& Call::add_walk(const Shape& shape, const AxisOrder& order, Operands arrays, bool first) {
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, 5> strides{};
  };
  SmallVector<Axis, usual_rank> axes;
  for (const int axis : order) {
    Axis& added = axes.emplace_back(Axis{shape[axis]});
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (!is_on_device(arrays[i])) continue;
      const int own = axis - (shape.rank() - arrays[i]->rank());
      if (own >= 0 && arrays[i]->size(own) != 1) added.strides.at(i) = arrays[i]->stride(own);
    }
  }
  merge_axes(axes, [](const Axis& outer, const Axis& inner) {
    return std::ranges::equal(outer.strides, inner.strides, {}, {},
                              [&](int64_t stride) { return stride * inner.size; });
  });
  std::ranges::reverse(axes);  // a kernel's are innermost first
  variant_.rank = std::max(variant_.rank, static_cast<int>(axes.size()));

  const auto add_axes = [&](const auto& member) {
    Value& value = values_.back();
    value.has_axes = true;
    std::ranges::transform(axes, &value.words[value.bytes / sizeof(int64_t)], member);
  };
  variant_.is_huge |= is_huge(shape.numel());
  record({shape.numel(), std::ssize(axes)});
  add_axes(&Axis::size);
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (first) buffer(is_on_device(arrays[i]) ? buffer_of(*arrays[i]) : nullptr);
    record({first ? start_of(arrays[i]) : 0});
    add_axes([&](const Axis& axis) { return axis.strides[i]; });
  }
  return *this;
}

void Call::run(int64_t count) {
  if (count == 0) return;
  variant_.is_huge |= is_huge(count);
  variant_.rank = std::max(variant_.rank, usual_rank);
  SmallVector<Argument, 24> arguments;
  for (const Value& value : values_) {
    const size_t bytes = value.bytes + (value.has_axes ? variant_.rank * sizeof(int64_t) : 0);
    arguments.push_back(std::as_bytes(std::span(value.words)).first(bytes));
  }
  gpu_.launch(variant_, std::min(divide_up(count, group_size), most_groups), arguments);
}

void Call::run(int64_t count, const Teams& teams) {
  variant_.is_huge |= is_huge(count);
  record({teams.lanes, teams.apart})
      .run(std::min(count, most_groups * group_size / teams.lanes) * teams.lanes);
}

}  // namespace spool::detail::kernels::gpu
