#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/survey.h>

#include <algorithm>
#include <cmath>
#include <cstring>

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

/// Whether the last value is the sum of three or more above it, and stands out from them.
bool is_sum(std::span<const double> terms, double last) {
  double sum = 0;
  double largest = 0;
  for (const double term : terms) {
    if (!std::isnan(term)) sum += term, largest = std::max(largest, std::abs(term));
  }
  // A spreadsheet adds the numbers first, and rounds them afterwards.
  return std::abs(sum) > largest && std::abs(sum - last) <= 1e-4 * std::abs(sum) &&
         std::ranges::count_if(terms, [](double term) { return !std::isnan(term); }) >= 3 &&
         (sum == last ||
          std::ranges::any_of(terms, [](double term) { return term > std::floor(term); }));
}

}  // namespace

bool is_missing(std::string_view cell, const CsvOptions& options) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return cell.empty() || std::ranges::any_of(options.missing_words, [&](std::string_view word) {
           return std::ranges::equal(cell, word, {}, lower, lower);
         });
}

Survey::Survey(const Sheet& sheet, size_t place, const CsvOptions& options,
               std::span<double> values) {
  const bool numbers_may_be_missing = std::ranges::any_of(options.missing_words, is_number);
  std::vector<double> by_comma;  // the values with a decimal comma, once one differs
  sheet.for_each(place, [&](const Row& row, std::string_view cell) {
    const size_t i = &row - sheet.rows.data();
    Readings found = read_both_ways(cell);
    const bool missing =
        (numbers_may_be_missing || !(found.point || found.comma)) && is_missing(cell, options);
    if (missing) found = {};
    const auto& [point, comma, mark] = found;
    values[i] = point.value_or(comma.value_or(NAN));
    is_settled &= std::abs(values[i]) < 0x1p24;
    ends_in_number = point || comma;
    if (!missing) (ends_in_number ? numbers : words).add(row);
    if (!ends_in_number && says_total(cell, false)) totals.add(row);
    if (ends_in_number && mark != '\0')
      (point && comma ? ambiguous : point ? points : commas).add(row);
    if (point && comma && mark == ',') ambiguous_commas.add(row);
    if (ambiguous && by_comma.empty()) by_comma.assign(values.begin(), values.end());
    if (ambiguous) by_comma[i] = comma.value_or(NAN);
  });
  is_settled &= !commas && (points ? options.decimal != ',' : !ambiguous);
  for (const std::span<const double> each : {values, std::span(by_comma)})
    ends_in_sum |= !each.empty() && is_sum(each.first(each.size() - 1), each.back());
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
    const Tally& totals = surveys[place]->totals;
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
