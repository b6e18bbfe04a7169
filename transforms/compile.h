#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/transforms/callable.h>

#include <memory>
#include <optional>
#include <string>

namespace spool {

struct CompileStats {
  /// The calls that followed a known trace to their end are replays, and the others recordings.
  int64_t recordings = 0, replays = 0;
  int64_t instructions = 0, kernels = 0;  ///< that the latest call put off, before and after fusion
  std::string why_not_replayed;           ///< empty, or the cause with its call site
};

namespace detail {

/// The traces and the programs of one function.
class Compilation : detail::Pinned {
 public:
  Compilation();
  ~Compilation();

  void call(FunctionRef<void()> f);
  CompileStats stats() const;
  std::string summary() const;

  /// Inside a call: gives each tensor of a result, in any lists, maps and tuples, memory of its
  /// own.
  template <class T>
  static void make_all_new(T& result) {
    if constexpr (std::is_const_v<T>) {
      return;
    } else if constexpr (std::same_as<T, Tensor>) {
      make_new(result);
    } else if constexpr (requires {
                           std::tuple_size<T>::value;
                           std::get<0>(result);
                         }) {
      [&]<size_t... I>(std::index_sequence<I...> /*places*/) {
        (make_part_new<std::tuple_element_t<I, T>>(std::get<I>(result)), ...);
      }(std::make_index_sequence<std::tuple_size_v<T>>());
    } else if constexpr (requires {
                           result.clear();
                           { *result.begin() } -> std::same_as<typename T::value_type&>;
                         }) {
      for (auto& each : result) make_all_new(each);
    }
  }

 private:
  template <class Part>
  static void make_part_new(auto& part) {
    if constexpr (!std::is_reference_v<Part>) make_all_new(part);
  }
  static void make_new(Tensor& result);

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace detail

/// What compile() returns. Copies share the function and its programs.
template <class F>
class Compiled {
 public:
  explicit Compiled(F&& f) : shared_(std::make_shared<Shared>(std::forward<F>(f))) {}

  template <class... Args>
    requires std::invocable<detail::Held<F>&, Args...>
  decltype(auto) operator()(Args&&... arguments) const {
    using Given = std::invoke_result_t<detail::Held<F>&, Args...>;
    const auto run = [&]() -> Given {
      return std::invoke(shared_->f, std::forward<Args>(arguments)...);
    };
    if constexpr (std::is_void_v<Given>) {
      shared_->programs.call(run);
    } else if constexpr (std::is_lvalue_reference_v<Given> &&
                         !std::same_as<std::remove_cvref_t<Given>, Tensor>) {
      std::remove_reference_t<Given>* result = nullptr;
      shared_->programs.call([&] { result = &run(); });
      return *result;
    } else {
      std::optional<std::remove_cvref_t<Given>> result;
      shared_->programs.call([&] { detail::Compilation::make_all_new(result.emplace(run())); });
      return std::remove_cvref_t<Given>(std::move(*result));
    }
  }

  /// A function of `Tensor&` takes any tensors, as handles of its own.
  template <class... Tensors>
    requires(!std::invocable<detail::Held<F>&, Tensors...> &&
             detail::TakesTensors<F, std::remove_cvref_t<Tensors>...>)
  auto operator()(Tensors&&... arguments) const {
    return [&](auto... own) { return (*this)(own...); }(arguments...);
  }

  /// For a function of Inputs or of a std::vector, with the tensors in braces.
  template <class List = Inputs>
  auto operator()(std::initializer_list<Tensor> arguments) const {
    List list;
    list.append(arguments);
    return (*this)(std::as_const(list));
  }

  CompileStats stats() const { return shared_->programs.stats(); }
  /// The latest call's fused program, a line for each kernel, for people to read.
  std::string summary() const { return shared_->programs.summary(); }

 private:
  struct Shared {
    explicit Shared(F&& function) : f(std::forward<F>(function)) {}

    detail::Held<F> f;
    detail::Compilation programs;
  };

  std::shared_ptr<Shared> shared_;
};

/// A faster f, with the same results up to rounding. f runs at every call, with all its effects.
/// But where its ops are those of an earlier call, they cost next to nothing, and a fused program
/// does their work at the end.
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
/// f is any callable, and a module is held by reference. The tensors that it returns, alone or in
/// lists, are new. If a call throws, its writes to tensors are undone, and a bad index may be
/// thrown as late as the call's end.
template <class F>
Compiled<F> compile(F&& f) {
  return Compiled<F>(std::forward<F>(f));
}

}  // namespace spool
