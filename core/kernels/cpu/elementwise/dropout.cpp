#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <array>

namespace spool::detail::kernels::cpu {
namespace {

// Output `index` of SplitMix64. It is several times cheaper than a block of the Generator's.
uint64_t split_mix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + index * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

template <class T>
void write_factors(const DropoutFactors& factors, int64_t count, T* out, int64_t stride) {
  const auto [seed, p, first, origin] = factors;
  const uint64_t threshold = factors.threshold();
  // A lookup in place of a branch, which would be mispredicted at random.
  const std::array<T, 2> values = {0, static_cast<T>(factors.kept())};
  for (int64_t i = 0; i < count; ++i)
    out[i * stride] = values[static_cast<size_t>(split_mix(seed, first + i) >> 1 >= threshold)];
}

template void write_factors(const DropoutFactors&, int64_t, float*, int64_t);
template void write_factors(const DropoutFactors&, int64_t, double*, int64_t);

void run(const DropoutFactors& instruction, Operands /*inputs*/, Operands outputs) {
  const Array& out = *outputs[0];
  share_out(out.numel(), 4, [&](int64_t begin, int64_t end) {
    dispatch_floating(out.dtype(), [&]<class T>() {
      write_factors(instruction.from(begin), end - begin, out.data<T>() + begin, 1);
    });
  });
}

}  // namespace spool::detail::kernels::cpu
