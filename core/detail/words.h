#pragma once

#include <spool/core/device.h>
#include <spool/core/lod.h>
#include <spool/core/scalar.h>
#include <spool/core/small_vector.h>

#include <array>
#include <bit>
#include <tuple>

namespace spool::detail {

/// Some attributes as a list of numbers. Equal words mean equal attributes.
using Words = SmallVector<int64_t, 24>;

/// A struct takes part by a function `attributes(x)` beside it, which ties its members. One whose
/// members all have 64 bits may instead declare the type `OnlyWords`. A list other than Words gets
/// no sizes, and may `take` some types as they are.
template <class List, class T>
void put_words(List& words, const T& x) {
  constexpr bool has_sizes = std::same_as<List, Words>;
  if constexpr (requires { words.take(x); }) {
    words.take(x);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    words.push_back(static_cast<int64_t>(x));
  } else if constexpr (std::same_as<T, double>) {
    words.push_back(std::bit_cast<int64_t>(x));
  } else if constexpr (std::same_as<T, Scalar>) {
    put_words(words, x.dtype());
    put_words(words, x.template to<double>());
    put_words(words, x.template to<int64_t>());
  } else if constexpr (std::same_as<T, std::string_view> ||
                       std::same_as<std::remove_extent_t<T>, char>) {
    words.push_back(reinterpret_cast<intptr_t>(std::data(x)));  // an op's name, which is a literal
  } else if constexpr (std::same_as<T, Device>) {
    put_words(words, x.id());
  } else if constexpr (std::same_as<T, Lod>) {
    put_words(words, x.levels());
    for (int level = 0; level < x.levels(); ++level) put_words(words, x.level(level));
  } else if constexpr (std::ranges::range<T>) {
    if (has_sizes) put_words(words, std::size(x));
    for (const auto& each : x) put_words(words, each);
  } else if constexpr (requires { *x; }) {
    if (has_sizes) put_words(words, static_cast<bool>(x));
    if (x) put_words(words, *x);
  } else if constexpr (requires { typename T::OnlyWords; }) {
    for (const int64_t word : std::bit_cast<std::array<int64_t, sizeof(T) / sizeof(int64_t)>>(x))
      words.push_back(word);
  } else {
    std::apply([&](const auto&... members) { (put_words(words, members), ...); }, attributes(x));
  }
}

struct WordsHash {
  size_t operator()(const Words& words) const {
    uint64_t hash = 0;
    for (const int64_t word : words) hash = (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 32;
  }
};

}  // namespace spool::detail
