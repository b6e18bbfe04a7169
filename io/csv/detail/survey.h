#pragma once

#include <spool/io/csv/detail/sheet.h>

#include <span>

namespace spool::detail::csv {

/// The cells of one kind in a column.
struct Tally {
  void add(const Row& row, size_t more = 1) {
    first = std::exchange(count, count + more) == 0 ? &row : first;
  }
  explicit operator bool() const { return count > 0; }

  size_t count = 0;
  const Row* first = nullptr;
};

/// What the one pass that parses a column's cells finds.
struct Survey {
  /// Fills `values` with the numbers, taking 1.234 for a fraction, and with NaN for the rest.
  Survey(const Sheet& sheet, size_t place, const CsvOptions& options, std::span<double> values);

  Tally numbers, words, totals;  ///< the last are words such as "Total"
  /// The numbers that need a decimal point, that need a decimal comma, and that change with it.
  Tally points, commas, ambiguous, ambiguous_commas;
  bool is_settled =
      true;  ///< every cell is a number that any dtype holds, and needs no second look
  bool ends_in_number = false, ends_in_sum = false;
};

bool is_missing(std::string_view cell, const CsvOptions& options);

/// Refuses a row that seems to sum up the others, by its label or by its numbers.
void refuse_totals(const Sheet& sheet, std::span<const std::optional<Survey>> surveys);

}  // namespace spool::detail::csv
