#pragma once

// What the text of one cell means. Nothing here depends on the locale.

#include <optional>
#include <string>
#include <string_view>

namespace spool::detail::csv {

/// Reads a number with this decimal mark. The other mark, a space or an apostrophe may stand
/// between its thousands. It is NaN out of float64's range. `plain` gets it as C writes it.
std::optional<double> parse_number(std::string_view cell, char decimal, std::string& plain);

struct Readings {
  std::optional<double> point, comma;
  char mark = '\0';  ///< the first of the two in the cell
};
Readings read_both_ways(std::string_view cell);
/// With either decimal mark.
bool is_number(std::string_view cell);
/// A number with something round it, such as "$5", "12 kg" or "7%", but no date or range.
bool is_quantity(std::string_view cell);
/// A date that does not start with its year, such as 01/02/2024 or 1 Feb 2024.
bool is_local_date(std::string_view cell);
/// The cell, in a form that sorts a date which starts with its year, or a time of day, by time.
std::string time_key(std::string_view cell);

inline bool is_solid(char c) { return c > ' ' && c <= '~'; }
/// Without the spaces at its ends, visible or not.
std::string_view trimmed(std::string_view cell);
/// The same for texts that differ only in ASCII letter case, character width, runs of spaces, or a
/// final period or colon.
std::string folded(std::string_view cell);
/// In quotes, escaped, and cut short where it is long.
std::string shown(std::string_view cell);

}  // namespace spool::detail::csv
