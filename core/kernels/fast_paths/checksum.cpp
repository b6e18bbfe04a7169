#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

void decompose(const Checksum& /*instruction*/, Operands inputs, Operands outputs) {
  const Array& words = *inputs[0];
  const Array weights = map(Formula::pow, number(Checksum::base, DType::i64),
                            ramp(words.numel(), 0, 1, DType::i64, words.device()));
  copy(*outputs[0], multiply_and_sum(cast(words, DType::i64), weights, {}));
}

Array checksum(const Array& x) {
  const Array words =
      contiguous(x).as_list_of(size_of(x.dtype()) % 4 == 0 ? DType::i32 : DType::u8);
  Array sum({}, DType::i64, x.device());
  launch(Checksum(), {&words}, {&sum});
  return sum;
}

}  // namespace spool::detail::kernels
