#include <spool/core/kernels/primitives/generate.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/reducing/counting.h>
#include <spool/ops/reducing/scans.h>
#include <spool/ops/reducing/sorting.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>

namespace spool {

// Each element writes the place after its own under the count of true ones so far. The last write
// under a count comes from just before the next true element, and that one stays.
Tensor detail::true_places(const Tensor& mask) {
  const Tensor so_far = cumsum(flatten(mask), 0);
  const int64_t count = mask.numel() == 0 ? 0 : select(so_far, 0, -1).item<int64_t>();
  const Array places = kernels::full({count + 1}, 0, DType::i64, mask.device());
  kernels::scatter(places, 0, so_far.array(),
                   kernels::ramp(mask.numel(), 1, 1, DType::i64, mask.device()));
  return Tensor(places.slice(0, 0, count));
}

Tensor nonzero(const Tensor& x) {
  Tensor rest = detail::true_places(cast(x, DType::boolean));
  const Array positions({rest.numel(), x.rank()}, DType::i64, x.device());
  if (positions.numel() == 0) return Tensor(positions);
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Tensor outer = floor_divide(rest, x.size(axis));
    kernels::copy(positions.select(1, axis), (rest - outer * x.size(axis)).array());
    rest = outer;
  }
  kernels::copy(positions.select(1, 0), rest.array());
  return Tensor(positions);
}

Tensor bincount(const Tensor& x) {
  if (!is_integer(x.dtype()))
    throw DTypeError("bincount: the tensor is {}, not integers", x.dtype());
  if (x.rank() != 1) throw ShapeError("bincount: the tensor is {}, not a list", x.shape());
  const UseDevice here(x.device());
  if (x.numel() == 0) return zeros({0}, DType::i64);
  const auto refuse = [](const kernels::CheckFailure& /*failure*/, int64_t number) {
    throw ValueError("bincount: there can be no bin for {}", number);
  };
  const Tensor numbers = cast(x, DType::i64);
  kernels::check(numbers.array(), {INT64_MAX, {refuse, "bincount"}});
  Tensor counts = zeros({max(numbers).item<int64_t>() + 1}, DType::i64);
  kernels::scatter_add(counts.array(), 0, numbers.array(),
                       kernels::number(1, DType::i64).broadcast_to(x.shape()));
  return counts;
}

Unique unique(const Tensor& x) {
  const UseDevice here(x.device());
  const int64_t size = x.numel();
  if (size == 0)
    return {zeros({0}, x.dtype()), zeros(x.shape(), DType::i64), zeros({0}, DType::i64)};
  const auto [sorted, order] = sort(flatten(Tensor(x.array())));
  const Tensor changes = not_equal(slice(sorted, 0, 1, size), slice(sorted, 0, 0, -1));
  const Tensor starts = detail::true_places(pad(changes, 0, 1, 0, true));
  const Array inverse({size}, DType::i64, x.device());
  kernels::scatter(inverse, 0, order.array(), cumsum(pad(changes, 0, 1, 0), 0).array());
  return {index_select(sorted, 0, starts), Tensor(kernels::reshape(inverse, x.shape()), x.lod()),
          pad(starts, 0, -1, 1, size) - starts};
}

}  // namespace spool
