#include <spool/core/kernels/dropout.h>
#include <spool/core/parallel.h>

#include <array>

namespace spool::detail::kernels {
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
void DropoutFactors::write(int64_t first, int64_t count, T* out, int64_t stride) const {
  const auto threshold = static_cast<uint64_t>(p_ * 0x1p63);
  // A lookup in place of a branch, which would be mispredicted at random.
  const std::array<T, 2> factors = {0, p_ < 1 ? static_cast<T>(1 / (1 - p_)) : 0};
  for (int64_t i = 0; i < count; ++i)
    out[i * stride] = factors[static_cast<size_t>(split_mix(seed_, first + i) >> 1 >= threshold)];
}

template void DropoutFactors::write(int64_t, int64_t, float*, int64_t) const;
template void DropoutFactors::write(int64_t, int64_t, double*, int64_t) const;

Array DropoutFactors::array(int64_t first, const Shape& shape, DType dtype) const {
  Array out(shape, dtype);
  share_out(out.numel(), 4, [&](int64_t begin, int64_t end) {
    dispatch_floating(
        dtype, [&]<class T>() { write(first + begin, end - begin, out.data<T>() + begin, 1); });
  });
  return out;
}

}  // namespace spool::detail::kernels
