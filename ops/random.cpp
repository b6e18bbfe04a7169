#include <spool/core/kernels/generate.h>
#include <spool/ops/random.h>

namespace spool {
namespace {

namespace kernels = detail::kernels;

DType checked(std::string_view op, DType dtype) {
  if (!is_floating(dtype))
    throw DTypeError("{}: the dtype is {}, not floating. For integers, use randint.", op, dtype);
  return dtype;
}

}  // namespace

Tensor rand(const Shape& shape, DType dtype) {
  return Tensor(kernels::uniform(current_generator(), shape, checked("rand", dtype)));
}

Tensor randn(const Shape& shape, DType dtype) {
  return Tensor(kernels::normal(current_generator(), shape, checked("randn", dtype)));
}

Tensor rand_like(const Tensor& x) { return Tensor(rand(x.shape(), x.dtype()).array(), x.lod()); }

Tensor randn_like(const Tensor& x) { return Tensor(randn(x.shape(), x.dtype()).array(), x.lod()); }

Tensor randint(int64_t low, int64_t high, const Shape& shape) {
  if (low >= high) throw ValueError("randint: there is no integer from {} up to {}", low, high);
  return Tensor(kernels::integers(current_generator(), shape, low, high));
}

Tensor randperm(int64_t count) { return Tensor(kernels::permutation(current_generator(), count)); }

}  // namespace spool
