#include <spool/core/kernels/launch.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels {

Array permutation(Generator& generator, int64_t count, Device device) {
  Array out({count}, DType::i64, device);
  launch(Shuffle{generator.advance(divide_up(count, 2))}, {}, {&out});
  return out;
}

}  // namespace spool::detail::kernels
