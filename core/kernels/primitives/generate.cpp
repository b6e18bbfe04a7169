#include <spool/core/kernels/launch.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels {

Array ramp(int64_t count, Scalar start, Scalar step, DType dtype, Device device) {
  Array out({count}, dtype, device);
  launch(Ramp{start, step}, {}, {&out});
  return out;
}

Array draw(Generator& generator, Distribution distribution, const Shape& shape, DType dtype,
           Device device, int64_t low, int64_t high) {
  Array out(shape, dtype, device);
  launch(Random{distribution, generator.advance(divide_up(out.numel(), 2)), low, high}, {}, {&out});
  return out;
}

Array dropout_factors(const DropoutFactors& factors, const Shape& shape, DType dtype,
                      Device device) {
  Array out(shape, dtype, device);
  launch(factors, {}, {&out});
  return out;
}

}  // namespace spool::detail::kernels
