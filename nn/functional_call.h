#pragma once

#include <spool/nn/module.h>

#include <optional>

namespace spool::nn {

/// layer(x), with these tensors in place of the parameters and buffers at their paths. Gradients go
/// to them, and so do running statistics. The layer is left as it was, and no other thread may use
/// it meanwhile. One path is enough for tied weights. Refuses a path that the layer lacks, and
/// another shape.
Tensor functional_call(Layer& layer, const TensorMap& values, const Tensor& x);

/// The same for any code that uses the module. It returns what f does.
template <std::invocable F>
auto functional_call(Module& module, const TensorMap& values, F&& f) {
  using Result = std::remove_cvref_t<std::invoke_result_t<F>>;
  if constexpr (std::is_void_v<Result>) {
    detail::call_with_values(module, values, [&] { f(); });
  } else {
    std::optional<Result> result;
    detail::call_with_values(module, values, [&] {
      result.emplace(f());
      // A parameter's own handle is about to show the module's values again.
      if constexpr (std::same_as<Result, Tensor>) result = detail::as_it_stands(*result);
    });
    return std::move(*result);
  }
}

}  // namespace spool::nn
