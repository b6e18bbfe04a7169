#pragma once

#include <spool/io/csv/detail/sheet.h>

#include <span>

namespace spool::detail::csv {

/// The cells of one kind in a column.
struct CellCount {
  void add(const Row& row, size_t more = 1) { first = first ? first : &row, count += more; }
  explicit operator bool() const { return count > 0; }

  size_t count = 0;
  const Row* first = nullptr;
};

/// What the one pass that parses a column's cells finds.
struct Survey {
  /// Fills `values` with the numbers, taking 1.234 for a fraction; with the other cells' places
  /// among the labels; and with NaN for the gaps. With `as_text`, all that is not empty is a label.
  Survey(const Sheet& sheet, size_t place, const CsvOptions& options, std::span<double> values,
         bool as_text = false);

  std::vector<std::pair<std::string_view, CellCount>> labels;  ///< in the order of their coming
  CellCount numbers, words, totals;  ///< the last are words such as "Total"
  /// The numbers that need a decimal point, that need a decimal comma, and that change with it.
  CellCount points, commas, ambiguous, ambiguous_commas;
  bool is_settled = true;  ///< the values need no second look
  bool ends_in_number = false, ends_in_sum = false;
};

/// Spreadsheets write TRUE where Python writes True.
inline std::string_view usual_spelling(std::string_view label) {
  if (label == "TRUE" || label == "True") return "true";
  return label == "FALSE" || label == "False" ? "false" : label;
}

bool is_missing(std::string_view cell, const CsvOptions& options);

/// Refuses a row that seems to sum up the others, by its label or by its numbers.
void refuse_totals(const Sheet& sheet, std::span<const std::optional<Survey>> surveys);

/// What the columns share.
struct Reading {
  const Sheet& sheet;
  const CsvOptions& options;
  std::vector<bool> skipped;                    ///< the rows that the gaps so far have ruled out
  bool has_points = false, has_commas = false;  ///< as decimal marks, in the columns of numbers
};

struct Request {
  size_t place;
  bool as_text = false;
  const CsvColumn* like = nullptr;
};

/// Settles what a survey left open in `values`, or refuses the column. They become each row's
/// number, its class, or NaN for a gap. `classes` are found unless they are given.
void read_column(Reading& reading, const Request& request, Survey& found, std::span<double> values,
                 std::vector<std::string>& classes);

}  // namespace spool::detail::csv
