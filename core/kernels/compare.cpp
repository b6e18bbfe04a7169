#include <spool/core/kernels/compare.h>
#include <spool/core/kernels/loop.h>
#include <spool/core/kernels/plain.h>

#include <functional>

namespace spool::detail::kernels {
namespace {

template <class T, class Test>
void compare_tile(const Tile& tile) {
  plain_tile<bool, T, T>(tile, Test());
}

template <class T>
TileKernel compare_kernel(Comparison comparison) {
  switch (comparison) {
    case Comparison::equal: return compare_tile<T, std::equal_to<>>;
    case Comparison::not_equal: return compare_tile<T, std::not_equal_to<>>;
    case Comparison::less: return compare_tile<T, std::less<>>;
    case Comparison::less_equal: break;
  }
  return compare_tile<T, std::less_equal<>>;
}

// A lookup in place of a branch, which a random mask would mispredict every other time.
template <class T>
void where_tile(const Tile& tile) {
  plain_tile<T, T, T, uint8_t>(tile,
                               [](T a, T b, uint8_t holds) { return std::array{b, a}[holds]; });
}

}  // namespace

Array compare(Comparison comparison, const Array& a, const Array& b) {
  const std::array inputs = {&a, &b};
  Array out = make_result(inputs, DType::boolean);
  dispatch(a.dtype(),
           [&]<class T>() { for_each_element(out, inputs, compare_kernel<T>(comparison)); });
  return out;
}

Array where(const Array& condition, const Array& a, const Array& b) {
  const std::array inputs = {&a, &b, &condition};
  Array out = make_result(inputs, a.dtype());
  dispatch(a.dtype(), [&]<class T>() { for_each_element(out, inputs, &where_tile<T>); });
  return out;
}

}  // namespace spool::detail::kernels
