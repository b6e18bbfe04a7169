#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/transforms/callable.h>

#include <memory>
#include <string>

namespace spool {

struct CompileStats {
  int64_t recordings = 0, replays = 0;    ///< calls that ran f, and calls that did not
  int64_t instructions = 0, kernels = 0;  ///< of the latest call, before and after fusion
  std::string why_not_replayed;           ///< empty, or the cause with its call site
};

namespace detail {

/// The programs of one function.
class Compilation : detail::Pinned {
 public:
  Compilation();
  ~Compilation();

  TensorList call(const Inputs& arguments, FunctionRef<TensorList(const Inputs&)> f);
  CompileStats stats() const;
  std::string summary() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// What compile() returns. Copies share the function and its programs.
template <class F>
class Compiled {
 public:
  explicit Compiled(F&& f) : shared_(std::make_shared<Shared>(std::forward<F>(f))) {}

  template <class... Tensors>
    requires detail::TakesTensors<F, Tensors...>
  auto operator()(const Tensors&... arguments) const {
    return detail::call_with_tensors(shared_->f, *shared_, arguments...);
  }
  /// For a function of Inputs or of a std::vector.
  auto operator()(const Inputs& arguments) const
    requires detail::TakesList<F>
  {
    return detail::call_with_list(shared_->f, *shared_, arguments);
  }

  CompileStats stats() const { return shared_->programs.stats(); }
  /// The latest call's fused program, a line for each kernel, for people to read.
  std::string summary() const { return shared_->programs.summary(); }

 private:
  struct Shared {
    explicit Shared(F&& function) : f(std::forward<F>(function)) {}
    detail::TensorList operator()(const Inputs& arguments, const auto& on_list) {
      return programs.call(arguments, on_list);
    }

    detail::Held<F> f;
    detail::Compilation programs;
  };

  std::shared_ptr<Shared> shared_;
};

/// A faster f, with the same results up to rounding. It records what f's ops do, fuses them, and
/// after two calls that agree, replays them without running f.
///
///     auto step = compile([&](const Tensor& x, const Tensor& y) {
///       adam.zero_grad();
///       const Tensor loss = cross_entropy(net(x), y);
///       loss.backward();
///       adam.step();
///       return loss;
///     });
///     for (const auto& [x, y] : loader) step(x, y);
///
/// f takes Tensors, a list of them, or nothing. It returns a Tensor, a vector, array or tuple of
/// them, or nothing. A module is held by reference.
///
/// Tensors, modules, optimizers and the generator that f captures are used live. Its other C++
/// effects are not replayed, so pass a number that changes as a tensor. f is run again from time to
/// time, and a ValueError then names what has changed behind its back.
template <class F>
Compiled<F> compile(F&& f) {
  return Compiled<F>(std::forward<F>(f));
}

}  // namespace spool
