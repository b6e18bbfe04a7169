#pragma once

// How vmap() sees a user's function: as one from a list of tensors to a list.
#include <spool/autograd/inputs.h>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace spool::detail {

/// A copy of the function, or a reference to one that cannot be copied, such as a module.
template <class F>
using Held =
    std::conditional_t<std::is_lvalue_reference_v<F> && !std::copy_constructible<std::decay_t<F>>,
                       F, std::decay_t<F>>;

template <class T>
using TensorFor = Tensor&;

template <class F, class... Tensors>
concept TakesTensors =
    (std::same_as<Tensors, Tensor> && ...) && std::invocable<Held<F>&, TensorFor<Tensors>...>;

/// A generic function is asked about single tensors first, so that it never meets a list.
template <class F>
concept TakesList = !std::invocable<Held<F>&, Tensor&> && std::invocable<Held<F>&, const Inputs&>;

template <class Results>
TensorList to_list(Results&& results) {
  if constexpr (std::same_as<std::remove_cvref_t<Results>, Tensor>) {
    return {std::forward<Results>(results)};
  } else if constexpr (std::constructible_from<TensorList, Results>) {
    return TensorList(std::forward<Results>(results));
  } else {
    return std::apply([](const auto&... each) { return TensorList{Tensor(each)...}; }, results);
  }
}

template <class Results>
Results from_list(TensorList list) {
  if constexpr (std::same_as<Results, Tensor>) {
    return std::move(list[0]);
  } else if constexpr (std::same_as<Results, TensorList> ||
                       std::same_as<Results, std::vector<Tensor>>) {
    return list;
  } else if constexpr (!std::is_void_v<Results>) {
    return [&]<size_t... I>(std::index_sequence<I...> /*places*/) {
      return Results{std::move(list[I])...};
    }(std::make_index_sequence<std::tuple_size_v<Results>>());
  }
}

/// `transform(arguments, f as a function on lists)`, in the form of f's own results.
template <class F>
auto call_with_list(F&& f, auto& transform, const Inputs& arguments) {
  using Results = std::remove_cvref_t<std::invoke_result_t<F&, const Inputs&>>;
  return from_list<Results>(transform(arguments, [&](const Inputs& in) {
    if constexpr (std::is_void_v<Results>) {
      f(in);
      return TensorList();
    } else {
      return to_list(f(in));
    }
  }));
}

template <class F, class... Tensors>
auto call_with_tensors(F& f, auto& transform, const Tensors&... arguments) {
  const auto spread = [&]<size_t... I>(Inputs in, std::index_sequence<I...> /*places*/) {
    return f(in[I]...);
  };
  return call_with_list(
      [&](const Inputs& in) { return spread(in, std::index_sequence_for<Tensors...>()); },
      transform, Inputs{Tensor(arguments)...});
}

}  // namespace spool::detail
