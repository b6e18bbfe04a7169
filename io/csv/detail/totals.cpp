#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/totals.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace spool::detail::csv {
namespace {

[[noreturn]] void refuse_total(const Sheet& sheet, const Row& row, size_t place) {
  sheet.refuse(row, place,
               fmt::format("{} makes this look like a row of totals. List {} in the option "
                           "skip_lines if it is. If it is data, set last_line to {}",
                           shown(sheet.cell(row, place)), row.line, sheet.rows().back().line));
}

bool says_total(std::string_view cell, bool in_corner) {
  static constexpr auto words =
      std::to_array<std::string_view>({"total", "totals", "grand total", "subtotal", "sum", "summe",
                                       "gesamt", "totale", "totaal", "Итого", "合计", "合計"});
  if (cell.size() < 3 || cell.size() > 12 || static_cast<unsigned char>(cell[0]) < 'A')
    return false;
  const std::string word = folded(cell);
  return std::ranges::find(words, word) != words.end() ||
         (in_corner && (word == "average" || word == "mean"));
}

/// Whether the last cell is the sum of three or more above it, and stands out from them.
bool ends_in_sum(const Sheet& sheet, size_t place, char decimal) {
  const auto last = parse_number(sheet.cell(sheet.rows().back(), place), decimal);
  if (!last) return false;
  double sum = 0;
  double largest = 0;
  size_t terms = 0;
  bool whole = true;
  for (const Row& row : sheet.rows().first(sheet.rows().size() - 1)) {
    const auto number = parse_number(sheet.cell(row, place), decimal);
    if (!number) continue;
    sum += number->value;
    largest = std::max(largest, std::abs(number->value));
    whole &= number->value == std::floor(number->value);
    ++terms;
  }
  // A spreadsheet adds the numbers first, and rounds them afterwards.
  const double slack = whole ? 0 : 1e-4 * std::abs(sum);
  return terms >= 3 && std::abs(sum) > largest && std::abs(sum - last->value) <= slack;
}

}  // namespace

void refuse_totals(const Sheet& sheet) {
  const Row& last = sheet.rows().back();
  if (sheet.rows().size() < 3) return;

  // A word that comes up again in its column is a label like any other.
  std::vector<std::vector<const Row*>> labelled(sheet.width());
  for (const Row& row : sheet.rows()) {
    for (size_t place = 0; place < std::min<size_t>(row.size, sheet.width()); ++place) {
      if (says_total(sheet.cell(row, place), false)) labelled[place].push_back(&row);
    }
  }
  for (size_t place = 0; place < sheet.width(); ++place) {
    const std::vector<const Row*>& rows = labelled[place];
    if (rows.size() == 1 || (!rows.empty() && folded(sheet.cell(*rows[0], place)) == "subtotal"))
      refuse_total(sheet, *rows[0], place);
  }
  const auto like_last = [&](const Row& row) { return sheet.cell(row, 0) == sheet.cell(last, 0); };
  if (says_total(sheet.cell(last, 0), true) && std::ranges::count_if(sheet.rows(), like_last) == 1)
    refuse_total(sheet, last, 0);

  // Without such a word, it takes sums in most of the row's numbers.
  std::vector<size_t> sums;
  size_t numbers = 0;
  for (size_t place = 0; place < sheet.width(); ++place) {
    numbers += is_number(sheet.cell(last, place)) ? 1 : 0;
    if (ends_in_sum(sheet, place, '.') || ends_in_sum(sheet, place, ',')) sums.push_back(place);
  }
  if (2 * sums.size() > numbers) refuse_total(sheet, last, sums[0]);
}

}  // namespace spool::detail::csv
