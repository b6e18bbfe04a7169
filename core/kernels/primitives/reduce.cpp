#include <spool/core/broadcast.h>
#include <spool/core/kernels/launch.h>

#include <bit>

namespace spool::detail::kernels {
namespace {

Array reduce_to(const Shape& target, Reducer reducer, const Shape& shape, Operands inputs) {
  const Reduce instruction{reducer, shape, leading_order(shape, inputs)};
  Array out(pad_to_rank(target, shape.rank()), inputs[0]->dtype(), instruction.order,
            device_of(inputs));
  launch(instruction, inputs, {&out});
  if (target.rank() == shape.rank()) return out;
  return reshape(out, target);
}

}  // namespace

Array reduce(Reducer reducer, const Array& x, const Shape& shape) {
  return reduce_to(shape, reducer, x.shape(), {&x});
}

Array multiply_and_sum(const Array& a, const Array& b, const Shape& shape, Reducer how) {
  return reduce_to(shape, how, spool::broadcast_shapes(a.shape(), b.shape()), {&a, &b});
}

Array mean_in_range(const Array& x, const Shape& shape, int64_t count) {
  const double shrink = 1.0 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(count)));
  const Array sum = multiply_and_sum(x, full({}, shrink, x.dtype(), x.device()), shape);
  return map(Formula::divide, sum, number(static_cast<double>(count) * shrink, x.dtype()));
}

Array find_extreme(Reducer max_or_min, const Array& x, int axis) {
  Array out(x.shape().without_axis(axis), DType::i64, x.device());
  launch(ArgReduce{max_or_min, axis}, {&x}, {&out});
  return out;
}

Array reduce_segments(Reducer reducer, const Array& x, std::span<const int64_t> offsets) {
  const Array rows = contiguous(x);
  Array out(x.shape().with_size(0, std::ssize(offsets) - 1), x.dtype(), x.device());
  launch(SegmentReduce{reducer, offsets}, {&rows}, {&out});
  return out;
}

}  // namespace spool::detail::kernels
