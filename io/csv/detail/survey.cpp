#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/column.h>
#include <spool/io/csv/detail/text_index.h>

#include <algorithm>
#include <cmath>

namespace spool::detail::csv {
namespace {

bool says_total(std::string_view cell, bool in_corner) {
  static constexpr auto words =
      std::to_array<std::string_view>({"total", "totals", "grand total", "subtotal", "sum", "summe",
                                       "gesamt", "totale", "totaal", "Итого", "合计", "合計"});
  if (cell.size() < 3 || cell.size() > 12 ||
      (uint8_t(cell[0]) < 128 && !std::strchr("tgsam", cell[0] | 32)))
    return false;
  const std::string word = folded(cell);
  return std::ranges::find(words, word) != words.end() ||
         (in_corner && (word == "average" || word == "mean"));
}

struct Sum {
  void add(double term) {
    if (std::isnan(term)) return;
    total += term, largest = std::max(largest, std::abs(term)), ++terms;
    all_whole &= largest >= 0x1p53 || term == static_cast<double>(static_cast<int64_t>(term));
  }
  /// Of three terms or more, from which it stands out. A spreadsheet rounds them only after adding.
  bool comes_to(double last) const {
    return terms >= 3 && std::abs(total) > largest &&
           std::abs(total - last) <= (all_whole ? 0 : 1e-4 * std::abs(total));
  }

  double total = 0, largest = 0;
  size_t terms = 0;
  bool all_whole = true;
};

/// Most numbers are a few digits with at most a point among them. The digits and their
/// `scale`, which is 0 without a point, are exact, so one division rounds them rightly.
inline bool read_simple(std::string_view cell, double& value, int64_t& scale) {
  const bool negative = cell.starts_with('-');
  int64_t whole = 0;
  if (cell.size() > 15) return false;
  for (const char c : cell.substr(negative ? 1 : 0)) {
    if (c == '.' ? scale != 0 : c < '0' || c > '9') return false;
    c == '.' ? scale = 1 : (whole = 10 * whole + (c - '0'), scale *= 10);
  }
  value = negative ? -static_cast<double>(whole) : static_cast<double>(whole);
  if (scale != 0) value /= static_cast<double>(scale);
  return !cell.empty() && cell.back() >= '0';
}

}  // namespace

bool is_missing(std::string_view cell, const CsvOptions& options) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return cell.empty() || std::ranges::any_of(options.missing_words, [&](std::string_view word) {
           return std::ranges::equal(cell, word, {}, lower, lower);
         });
}

[[gnu::flatten]] Survey::Survey(const Sheet& sheet, size_t place, const CsvOptions& options,
                                std::span<double> values, bool as_text) {
  const bool simple_may_do = !as_text && std::ranges::none_of(options.missing_words, is_number);
  TextIndex index{[&](size_t i) { return labels[i].first; }};
  std::array<Sum, 2> sums;  // with a decimal point, and with a decimal comma
  const auto take = [&](const Row& row, double point, double comma) {
    numbers.add(row);
    is_settled &= std::abs(point) < 0x1p24;
    if (&row != &sheet.rows.back()) return sums[0].add(point), sums[1].add(comma);
    ends_in_number = true;
    ends_in_sum = sums[0].comes_to(point) || sums[1].comes_to(comma);
  };
  sheet.for_each(place, [&](const Row& row, std::string_view cell) {
    double& value = values[&row - sheet.rows.data()];
    if (int64_t scale = 0; simple_may_do && read_simple(cell, value, scale) && scale != 1000) {
      if (scale != 0) points.add(row);
      return take(row, value, scale == 0 ? value : NAN);
    }
    // A word that has come before needs no parsing.
    const std::string_view label = as_text ? cell : usual_spelling(cell);
    const size_t known = labels.empty() ? 0 : index.find(label, labels.size(), false);
    const bool is_new = known == labels.size();
    const bool missing = is_new && (as_text ? cell.empty() : is_missing(cell, options));
    const auto [point, comma, mark] =
        is_new && !missing && !as_text ? read_both_ways(cell) : Readings();
    if (point || comma) {
      value = point ? *point : *comma;
      if (mark != '\0') (point && comma ? ambiguous : point ? points : commas).add(row);
      if (point && comma && mark == ',') ambiguous_commas.add(row);
      return take(row, point.value_or(NAN), comma.value_or(NAN));
    }
    if ((is_new || totals) && says_total(cell, false)) totals.add(row);
    value = missing ? NAN : static_cast<double>(known);
    if (missing) return;
    if (is_new) labels.emplace_back(label, CellCount()), index.find(label, known);
    labels[known].second.add(row);
    words.add(row);
  });
  is_settled &= numbers.count == sheet.rows.size() && !commas &&
                (points ? options.decimal != ',' : !ambiguous);
}

void refuse_totals(const Sheet& sheet, std::span<const std::optional<Survey>> surveys) {
  if (sheet.rows.size() < 3) return;
  const Row& last = sheet.rows.back();
  const auto refuse = [&](const Row& row, size_t place) {
    sheet.refuse(row, place,
                 fmt::format("{} makes this look like a row of totals. List {} in the option "
                             "skip_lines if it is. If it is data, set last_line to {}",
                             shown(sheet.cell(row, place)), row.line, last.line));
  };
  // A word that comes up again in its column is a label like any other.
  std::vector<size_t> sums;
  size_t numbers = 0;
  for (size_t place = 0; place < sheet.width(); ++place) {
    const CellCount& totals = surveys[place]->totals;
    if (totals.count == 1 || (totals && folded(sheet.cell(*totals.first, place)) == "subtotal"))
      refuse(*totals.first, place);
    numbers += surveys[place]->ends_in_number ? 1 : 0;
    if (surveys[place]->ends_in_sum) sums.push_back(place);
  }
  const std::string_view corner = sheet.cell(last, 0);
  const auto is_corner = [&](const Row& /*row*/, std::string_view cell) { return cell == corner; };
  if (says_total(corner, true) && sheet.find_row(0, is_corner) == &last) refuse(last, 0);
  // Without such a word, it takes sums in most of the row's numbers.
  if (2 * sums.size() > numbers) refuse(last, sums[0]);
}

}  // namespace spool::detail::csv
