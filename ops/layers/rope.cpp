#include <spool/ops/detail/family.h>
#include <spool/ops/layers/rope.h>
#include <spool/ops/shapes/joins.h>

#include <cmath>

namespace spool {

Tensor rope(const Tensor& x, const Tensor& positions, double base) {
  detail::require_floating("rope", x);
  if (!(base > 0 && std::isfinite(base)))
    throw ValueError("rope: the base is {}; it must be finite and above 0", base);
  const UseDevice here(x.device());
  const int64_t half = x.rank() > 0 ? x.size(-1) / 2 : 0;
  return rope(x, positions,
              exp(arange(half, detail::widest_on(x.device())) *
                  (-std::log(base) / static_cast<double>(std::max<int64_t>(half, 1)))));
}

Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& rates) {
  detail::require_floating("rope", x);
  detail::require_defined("rope", positions);
  if (x.rank() == 0 || x.size(-1) % 2 != 0)
    throw ShapeError("rope: the tensor is {}; its last axis must have an even size", x.shape());
  if (!detail::broadcasts_to(positions.shape(), x.shape().without_axis(-1))) {
    throw ShapeError("rope: the positions {} do not broadcast to {} without its last axis",
                     positions.shape(), x.shape());
  }
  if (rates.shape() != Shape{x.size(-1) / 2})
    throw ShapeError("rope: the rates are {}; {} needs one for each pair of features",
                     rates.shape(), x.shape());
  detail::check_reaches("rope", positions, x);

  const UseDevice here(x.device());
  const int64_t half = x.size(-1) / 2;
  const DType wide = detail::widest_on(x.device());
  const DType dtype = detail::arithmetic_dtype(x.dtype());
  const Tensor places = expand_dims(cast(to(positions, x.device()), wide), -1);
  const Tensor angles = places * reshape(to(cast(rates, wide), x.device()),
                                         detail::pad_to_rank({half}, places.rank()));
  const Tensor cosines = cast(cos(angles), dtype);
  const Tensor sines = cast(sin(angles), dtype);
  const std::vector<Tensor> pair = split(cast(x, dtype), {half, half}, -1);
  const Tensor turned =
      concat({pair[0] * cosines - pair[1] * sines, pair[1] * cosines + pair[0] * sines}, -1);
  return cast(turned, x.dtype());
}

}  // namespace spool
