#include <spool/autograd/detail/listener.h>
#include <spool/core/broadcast.h>
#include <spool/core/kernels/host/shuffle.h>
#include <spool/core/kernels/primitives/generate.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/random/random.h>
#include <spool/ops/shapes/copies.h>

namespace spool {
namespace {

namespace kernels = detail::kernels;

using kernels::Distribution;

Tensor draw_floating(Distribution distribution, const Shape& shape, DType dtype, Device device,
                     Lod lod = {}) {
  if (!is_floating(dtype)) {
    throw DTypeError("{}: the dtype is {}, not floating. For integers, use randint.",
                     distribution == Distribution::uniform ? "rand" : "randn", dtype);
  }
  if (detail::transcribing()) {
    return detail::transcribe(
        distribution == Distribution::uniform ? "rand" : "randn", {}, {shape},
        [&] { return draw_floating(distribution, shape, dtype, device, lod); });
  }
  const detail::Array drawn = kernels::draw(current_generator(), distribution, shape,
                                            detail::arithmetic_dtype(dtype), device);
  if (!detail::is_16_bit(dtype)) return Tensor(drawn, std::move(lod));
  // Rounding to the nearest could reach 1.
  const int steps = dtype == DType::f16 ? 2048 : 256;
  const Tensor wide(drawn, std::move(lod));
  return cast(distribution == Distribution::uniform ? floor(wide * steps) / steps : wide, dtype);
}

}  // namespace

Tensor rand(const Shape& shape, DType dtype) {
  return draw_floating(Distribution::uniform, shape, dtype, default_device());
}

Tensor randn(const Shape& shape, DType dtype) {
  return draw_floating(Distribution::normal, shape, dtype, default_device());
}

Tensor rand_like(const Tensor& x) {
  return draw_floating(Distribution::uniform, x.shape(), x.dtype(), x.device(), x.lod());
}

Tensor randn_like(const Tensor& x) {
  return draw_floating(Distribution::normal, x.shape(), x.dtype(), x.device(), x.lod());
}

Tensor randint(int64_t low, int64_t high, const Shape& shape) {
  if (low >= high) throw ValueError("randint: there is no integer from {} up to {}", low, high);
  return Tensor(kernels::draw(current_generator(), Distribution::integers, shape, DType::i64,
                              default_device(), low, high));
}

Tensor randint(const Operand& low, const Operand& high, const Shape& shape) {
  if (is_floating(low.dtype()) || is_floating(high.dtype()))
    throw DTypeError("randint: the bounds are {} and {}; they must be integers", low.dtype(),
                     high.dtype());
  const Tensor first = detail::to_tensor(low, DType::i64),
               count = detail::to_tensor(high, DType::i64) - first;
  if (!detail::broadcasts_to(count.shape(), shape))
    throw ShapeError("randint: the bounds {} do not broadcast to {}", count.shape(), shape);
  // Up to there, a remainder of 63 bits is even to one part in a million.
  detail::refuse_any((count < 1) | (count > (int64_t{1} << 43)),
                     "randint: there must be 1 to 2^43 integers from low up to high");
  const UseDevice here(count.rank() == 0 && count.device().is_cpu() ? default_device()
                                                                    : count.device());
  return first + randint(0, INT64_MAX, shape) % count;
}

Tensor randperm(int64_t count) {
  return Tensor(kernels::permutation(current_generator(), count, default_device()));
}

}  // namespace spool
