#pragma once

// What the text of one cell means. Nothing here depends on the locale.

#include <optional>
#include <string>
#include <string_view>

namespace spool::detail::csv {

struct Number {
  double value;       ///< NaN where it is out of float64's range
  std::string plain;  ///< as C writes it: "-1234.5"
};

/// Reads a number with this decimal mark. The other mark, a space or an apostrophe may stand
/// between its thousands.
std::optional<Number> parse_number(std::string_view cell, char decimal);
/// With either decimal mark.
bool is_number(std::string_view cell);
/// A number with something round it, such as "$5", "12 kg" or "7%", but no date or range.
bool is_quantity(std::string_view cell);
/// A date that does not start with its year, such as 01/02/2024 or 1 Feb 2024.
bool is_local_date(std::string_view cell);

/// Without the spaces at its ends, visible or not.
std::string_view trimmed(std::string_view cell);
/// The same for texts that differ only in ASCII letter case, character width, runs of spaces, or a
/// final period or colon.
std::string folded(std::string_view cell);
/// In quotes, escaped, and cut short where it is long.
std::string shown(std::string_view cell);

}  // namespace spool::detail::csv
