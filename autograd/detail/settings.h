#pragma once

#include <spool/core/detail/words.h>
#include <spool/core/kernels/primitives/formula.h>

#include <optional>
#include <vector>

namespace spool::detail {

/// A call's attributes with their types, for an exporter: the numbers among its arguments in one
/// list, and the LoDs in another.
struct Settings {
  template <class... Args>
  Settings(const Args&... arguments) {
    (put_words(*this, arguments), ...);
  }

  void take(std::convertible_to<Scalar> auto number) { numbers.emplace_back(number); }
  void take(const std::same_as<Lod> auto& lod) { lods.push_back(lod); }
  void take(std::convertible_to<std::string_view> auto /*name*/) {}
  void push_back(int64_t word) { take(word); }

  std::vector<Scalar> numbers;
  std::vector<Lod> lods;
  std::string_view op;
  std::optional<kernels::Formula> formula;  ///< that it applies to each element
  bool is_built_in = true;
};

}  // namespace spool::detail
