#include <spool/core/kernels/dropout.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::kernels {

DropoutFactors::DropoutFactors(Generator& generator, int64_t count, double p)
    : start_(generator.advance(divide_up(count, 4))), p_(p) {}

template <class T>
void DropoutFactors::write(int64_t first, int64_t count, T* out, int64_t stride) const {
  const auto threshold = static_cast<uint64_t>(p_ * 0x1p32);
  // A lookup in place of a branch, which would be mispredicted at random.
  const std::array<T, 2> factors = {0, p_ < 1 ? static_cast<T>(1 / (1 - p_)) : 0};
  for (int64_t done = 0; done < count;) {
    const std::array<uint32_t, 4> words = random_block(start_, (first + done) / 4);
    const int64_t begin = (first + done) % 4;
    const int64_t end = std::min<int64_t>(4, begin + count - done);
    for (int64_t word = begin; word < end; ++word)
      out[done++ * stride] = factors[words[word] >= threshold ? 1 : 0];
  }
}

template void DropoutFactors::write(int64_t, int64_t, float*, int64_t) const;
template void DropoutFactors::write(int64_t, int64_t, double*, int64_t) const;

Array DropoutFactors::array(int64_t first, const Shape& shape, DType dtype) const {
  Array out(shape, dtype);
  parallel_for(out.numel(), grain_for(8), [&](int64_t begin, int64_t end) {
    dispatch_floating(
        dtype, [&]<class T>() { write(first + begin, end - begin, out.data<T>() + begin, 1); });
  });
  return out;
}

}  // namespace spool::detail::kernels
