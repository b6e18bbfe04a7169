#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/transforms/callable.h>

#include <memory>
#include <optional>
#include <vector>

namespace spool {

struct VmapOptions {
  /// The axis of the samples in each input, or nullopt for one that all share. By default all are
  /// 0.
  std::vector<std::optional<int>> in_axes = {};
  int out_axis = 0;  ///< of the samples in each result
};

namespace detail {

TensorList map_samples(FunctionRef<TensorList(const Inputs&)> f, const Inputs& inputs,
                       const VmapOptions& options);

/// The same along the first axis, where all samples draw the same random numbers, and where
/// whatever cannot be batched is looped over.
TensorList map_or_loop(FunctionRef<TensorList(const Inputs&)> f, const Inputs& inputs,
                       bool batches);

}  // namespace detail

/// What vmap() returns. Copies share the function.
template <class F>
class Mapped {
 public:
  Mapped(F&& f, VmapOptions options)
      : shared_(std::make_shared<Shared>(std::forward<F>(f), std::move(options))) {}

  template <class... Tensors>
    requires detail::TakesTensors<F, Tensors...>
  auto operator()(const Tensors&... inputs) const {
    return detail::call_with_tensors(shared_->f, *shared_, inputs...);
  }
  /// For a function of Inputs or of a std::vector.
  auto operator()(const Inputs& inputs) const
    requires detail::TakesList<F>
  {
    return detail::call_with_list(shared_->f, *shared_, inputs);
  }

 private:
  struct Shared {
    Shared(F&& function, VmapOptions its_options)
        : f(std::forward<F>(function)), options(std::move(its_options)) {}
    detail::TensorList operator()(const Inputs& inputs, const auto& on_list) const {
      return detail::map_samples(on_list, inputs, options);
    }

    detail::Held<F> f;
    VmapOptions options;
  };

  std::shared_ptr<Shared> shared_;
};

/// f on each slice of the inputs, as one batched computation. The results are stacked, in the form
/// of f's own. Each sample draws its own random numbers. Per-sample gradients are
///
///     vmap([&](Tensor x, Tensor y) { return grad(loss(x, y), parameters); })(xs, ys)
///
/// f takes Tensors or a list of them. It returns a Tensor, or a vector, array or tuple of them.
/// It may not call backward(), read a sample's values as
/// item() does, or write into a tensor that it has not made; and the rows of a tensor with a LoD
/// are no samples. If one of its Operators reads elements, f is run again, once for each sample.
template <class F>
Mapped<F> vmap(F&& f, VmapOptions options = {}) {
  return Mapped<F>(std::forward<F>(f), std::move(options));
}

}  // namespace spool
