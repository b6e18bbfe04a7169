#pragma once

#include <spool/core/detail/float16.h>
#include <spool/core/kernels/gpu/gpu.h>

#include <array>

namespace spool::detail::kernels::gpu {

/// How the threads of a group work together on items such as the rows of a softmax. See Teams in
/// text/prelude.cl.
struct Teams {
  /// For `items` of `length` elements each. `along` says that an item's own elements are neighbours
  /// in memory, and otherwise those of neighbouring items are.
  Teams(int64_t items, int64_t length, bool along);

  int64_t lanes;  ///< the threads on one item
  int64_t apart;  ///< from one of them to the next
};

/// A number on the CPU goes to a kernel as an argument. It is 0 for an array on the device.
inline Scalar value_on_host(const Array& input) {
  if (!input.device().is_cpu()) return 0;
  return dispatch_stored(input.dtype(),
                         [&]<class T>() { return Scalar(as_number(*input.data<T>())); });
}

/// One launch of a kernel. Its arguments are added in the order of the kernel's parameters, whose
/// macros and types stand beside each function.
class Call {
 public:
  Call(Gpu& gpu, Variant variant) : gpu_(gpu), variant_(std::move(variant)) {}

  /// i64 for each value.
  Call& integers(std::initializer_list<int64_t> values);
  /// A, or the given type, for each value.
  Call& numbers(std::initializer_list<Scalar> values, std::optional<DType> type = {});
  /// A struct of int64.
  Call& record(std::initializer_list<int64_t> members);
  /// GUARD: holds back a write in place into `target` after a failed check.
  Call& guard(const Array& target);
  /// GLOBAL i64*, for the Gpu's fault().
  Call& fault() { return buffer(gpu_.fault()); }
  /// DENSE for each array, which may be null.
  Call& dense(Operands arrays);

  /// A Grid over `shape`, with its axes nested as `order` says and merged as far as the arrays
  /// allow; then STRIDED for each array. Those that are null or on the CPU get a null pointer.
  Call& walk(const Shape& shape, const AxisOrder& order, Operands arrays);
  /// The same over other axes of arrays that have been added: a Grid, and a View for each.
  Call& walk_again(const Shape& shape, const AxisOrder& order, Operands arrays);

  /// With a thread for each of `count` items.
  void run(int64_t count);
  /// Adds Teams, and runs with one of them for each of `count` items.
  void run(int64_t count, const Teams& teams);

 private:
  // Its size is `bytes`, and if it is a Grid or a View, a word more for each axis.
  struct Value {
    std::array<int64_t, 2 + max_rank> words{};
    size_t bytes = sizeof(int64_t);
    bool has_axes = false;
  };

  Call& buffer(Buffer handle);
  Call& add_walk(const Shape& shape, const AxisOrder& order, Operands arrays, bool first);

  Gpu& gpu_;
  Variant variant_;
  SmallVector<Value, 24> values_;
};

}  // namespace spool::detail::kernels::gpu
