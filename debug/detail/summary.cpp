#include <spool/autograd/state.h>
#include <spool/debug/detail/summary.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace spool::detail {

bool has_nan(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype()) || tensor.numel() == 0) return false;
  const StateScope quiet({.recording = false});
  return std::isnan(max(tensor).item<double>());
}

bool has_nan(const TensorList& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return has_nan(tensor); });
}

double norm_of(const Tensor& tensor) {
  const StateScope quiet({.recording = false});
  return norm(cast(to(tensor, Device()), DType::f64)).item<double>();
}

std::string summarise(const Tensor& tensor) {
  const StateScope quiet({.recording = false});
  std::string text = fmt::format("{} {}", tensor.dtype(), tensor.shape());
  const Tensor x = cast(to(tensor, Device()), DType::f64);
  if (x.numel() == 1) return fmt::format("{}, {:.6g}", text, x.item<double>());

  const Tensor finite = isfinite(x);
  if (any(finite).item<bool>()) {
    text += fmt::format(", from {:.6g} to {:.6g}", min(where(finite, x, HUGE_VAL)).item<double>(),
                        max(where(finite, x, -HUGE_VAL)).item<double>());
  }
  for (const auto& [mask, what] :
       {std::pair(equal(x, 0), "zero"), {isinf(x), "infinite"}, {isnan(x), "NaN"}}) {
    if (const auto count = sum(mask).item<int64_t>(); count > 0)
      text += fmt::format(", {} {}", count, what);
  }
  return text;
}

std::string quoted_name(const std::string& name) {
  return name.empty() ? "" : fmt::format(" {:?}", name);
}

}  // namespace spool::detail
