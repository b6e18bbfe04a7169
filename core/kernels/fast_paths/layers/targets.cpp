#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const WeighTargets& instruction, Operands inputs, Operands outputs) {
  const Array& targets = *inputs[0];
  const Array& weights = *inputs[1];
  const auto integer = [](int64_t value) { return number(value, DType::i64); };
  const Array nearest = map(Formula::clamp, targets, integer(0), integer(weights.numel() - 1));
  const Array counts = map(Formula::minimum, map(Formula::equal, targets, nearest),
                           map(Formula::not_equal, targets, integer(instruction.ignored)));
  const Array classes = where(counts, targets, integer(0));
  const Array zero = number(0, weights.dtype());
  const Array each = gather(weights, 0, reshape(classes, {classes.numel()}));
  const Array counted = where(counts, reshape(each, targets.shape()), zero);
  const Array total = instruction.average ? reduce(Reducer::sum, counted, {}) : zero;
  const Array divisor = where(map(Formula::equal, total, zero), number(1, weights.dtype()), total);
  copy(*outputs[0], classes);
  copy(*outputs[1], map(Formula::divide, map(Formula::negate, counted), divisor));
  copy(*outputs[2], divisor);
}

WeighedTargets weigh_targets(const Array& targets, const Array& weights, int64_t ignored,
                             bool average) {
  const Array dense = contiguous(targets);
  const DType dtype = weights.dtype();
  WeighedTargets out{Array::like(dense), Array::like(dense, dtype),
                     Array({}, dtype, dense.device())};
  launch(WeighTargets{ignored, average}, {&dense, &weights},
         {&out.classes, &out.factors, &out.divisor});
  return out;
}

}  // namespace spool::detail::kernels
