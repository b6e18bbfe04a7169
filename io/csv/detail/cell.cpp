#include <spool/core/system/from_chars.h>
#include <spool/io/csv/detail/cell.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace spool::detail::csv {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view digits = "0123456789";

bool consume(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

/// Moves the leading digits to `plain`, and counts them.
size_t move_digits(std::string_view& text, std::string& plain) {
  const size_t count =
      std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
  plain += text.substr(0, count);
  text.remove_prefix(count);
  return count;
}

/// Moves on through ",234,567", or India's ",23,456". False for groups of another size.
bool move_thousands(std::string_view& text, std::string& plain, char decimal) {
  for (const std::string_view mark :
       {decimal == '.' ? ","sv : "."sv, " "sv, "'"sv, "\u00A0"sv, "\u202F"sv, "\u2019"sv}) {
    size_t size = 0;
    while (consume(text, mark)) {
      size = move_digits(text, plain);
      if (size != 3 && (size != 2 || mark != ",")) return false;
    }
    if (size != 0) return size == 3;
  }
  return true;
}

std::optional<double> parse_plain(std::string_view plain) {
  double value = 0;
  const auto [end, error] = from_chars(plain.begin(), plain.end(), value);
  if (error == std::errc::invalid_argument || end != plain.end() || std::isnan(value)) return {};
  return error == std::errc::result_out_of_range ? NAN : value;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal, std::string& plain) {
  plain.clear();
  if (!consume(cell, "+") && (consume(cell, "-") || consume(cell, "\u2212"))) plain = "-";
  const bool zero_first = cell.starts_with('0');
  const size_t leading = move_digits(cell, plain);
  if (leading >= 1 && leading <= 3 && !zero_first && !cell.empty() && cell.front() != decimal &&
      !move_thousands(cell, plain, decimal))
    return std::nullopt;
  if (consume(cell, {&decimal, 1})) plain += '.';
  if (cell.starts_with('.') || cell.starts_with('-')) return std::nullopt;
  return parse_plain(plain += cell);
}

Readings read_both_ways(std::string_view cell) {
  std::string plain;
  Readings found{parse_plain(cell), {}};
  if (!found.point) found.point = parse_number(cell, '.', plain);
  const auto* mark = std::ranges::find_if(cell, [](char c) { return c == '.' || c == ','; });
  if (mark == cell.end()) return {found.point, found.point};
  return {found.point, parse_number(cell, ',', plain), *mark};
}

bool is_number(std::string_view cell) {
  const Readings found = read_both_ways(cell);
  return found.point || found.comma;
}

bool is_quantity(std::string_view cell) {
  if (cell.ends_with("m2") || cell.ends_with("m3")) cell.remove_suffix(1);
  const size_t first = cell.find_first_of(digits);
  if (first == std::string_view::npos) return false;
  const size_t end = cell.find_last_of(digits) + 1;
  const std::string_view before = cell.substr(0, first);
  const std::string_view number = cell.substr(first, end - first);
  const std::string_view after = cell.substr(end);
  if (!is_number(number)) return false;
  if (before.find_first_not_of("+-.('=\"\u2212") == std::string_view::npos)
    return after != "st" && after != "nd" && after != "rd" && after != "th";
  // "EUR 4.50" is an amount, and "Room 4" a label.
  if (before.ends_with(' ') && number.find_first_of(".,") != std::string_view::npos) return true;
  return std::ranges::any_of(
      std::array{"$"sv, "€"sv, "£"sv, "¥"sv, "₹"sv, "USD"sv, "EUR"sv, "GBP"sv, "CHF"sv},
      [&](std::string_view currency) { return before.find(currency) != std::string_view::npos; });
}

bool is_local_date(std::string_view cell) {
  const size_t first = cell.find_first_not_of(digits);
  if ((first != 1 && first != 2) || cell.find_first_of("/.- ") != first) return false;
  const size_t second = cell.find(cell[first], first + 2);
  if (second == std::string_view::npos) return false;
  const std::string_view rest = cell.substr(second + 1);
  const size_t year = std::min(rest.find_first_not_of(digits), rest.size());
  return year == 4 || (year == 2 && cell[first] != ' ');
}

// Each field gets two digits, a month's name its number, and an hour is one of 24.
std::string time_key(std::string_view cell) {
  const size_t lead = std::min(cell.find_first_not_of(digits), cell.size());
  const bool is_date = lead == 4 && (cell.find_first_of("-/.") == 4 || cell.find("年") == 4);
  if (!is_date && (lead == 0 || lead > 2 || cell.find(':') != lead)) return std::string(cell);
  const std::string text = folded(cell);
  std::string key;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t month =
        "jan feb mar apr may jun jul aug sep oct nov dec"sv.find(rest.substr(0, 3));
    const bool in_clock = key.find(':') != std::string::npos;
    if (std::string field; key.size() == 5 && rest.size() > 2 && month % 4 == 0) {
      key += fmt::format("{:02}", month / 4 + 1);
      rest.remove_prefix(std::min(rest.find_first_of("-/. "), rest.size()));
    } else if (move_digits(rest, field) == 0) {
      key += !in_clock && (rest[0] == '/' || rest[0] == '.') ? '-' : rest[0];
      rest.remove_prefix(1);
    } else if (!in_clock && field.size() <= 2 && rest.starts_with(':') &&
               (text.ends_with("am") || text.ends_with("pm"))) {
      key += fmt::format("{:02}", std::stoi(field) % 12 + (text.ends_with("pm") ? 12 : 0));
    } else {
      key += field.size() == 1 && !key.ends_with('.') ? "0" + field : field;
    }
  }
  return key;
}

std::string_view trimmed(std::string_view cell) {
  for (size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
    for (const std::string_view space : {" "sv, "\t"sv, "\r"sv, "\n"sv, "\u00A0"sv, "\u200B"sv,
                                         "\u202F"sv, "\u3000"sv, "\uFEFF"sv}) {
      consume(cell, space);
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::string folded(std::string_view cell) {
  std::string result;
  while (!cell.empty()) {
    char c = cell.front();
    if (c == '\xEF' && cell.size() >= 3 && cell >= "\uFF01" &&
        cell < "\uFF5F") {  // ASCII in full width
      c = static_cast<char>(' ' + (cell[1] & 1) * 64 + (cell[2] & 63));
      cell.remove_prefix(3);
    } else if (!is_solid(c) &&
               (consume(cell, "\u00A0") || consume(cell, "\r") || consume(cell, "\n"))) {
      c = ' ';
    } else {
      cell.remove_prefix(1);
    }
    if (c != ' ' || !result.ends_with(' '))
      result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  if (result.size() > 1 && (result.ends_with('.') || result.ends_with(':'))) result.pop_back();
  return result;
}

std::string shown(std::string_view cell) {
  return fmt::format("{:?}{}", cell.substr(0, 60), cell.size() > 60 ? "..." : "");
}

}  // namespace spool::detail::csv
