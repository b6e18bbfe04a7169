#pragma once

#include <spool/io/csv/detail/sheet.h>

namespace spool::detail::csv {

struct Request {
  size_t place;
  bool as_text = false;
  const CsvColumn* like = nullptr;
};

struct Column {
  CsvColumn meaning;
  std::vector<double> values;  ///< for each row a number, a class, or NaN for a gap
};

/// Decides whether a column holds numbers or labels, and reads them.
class ColumnReader {
 public:
  ColumnReader(const Sheet& sheet, const CsvOptions& options);

  Column read(const Request& request);
  /// The rows that the gaps so far have ruled out.
  const std::vector<bool>& skipped() const { return skipped_; }

 private:
  struct Survey;

  bool is_missing(std::string_view cell) const;
  Survey survey(size_t place) const;
  char decimal_mark(size_t place, const Survey& found);
  std::vector<double> read_numbers(size_t place, char decimal);
  std::vector<std::string> find_classes(size_t place, bool as_written) const;
  std::vector<double> read_classes(size_t place, const std::vector<std::string>& classes);
  double gap(size_t row, size_t place);

  const Sheet& sheet_;
  const CsvOptions& options_;
  std::vector<bool> skipped_;
  std::optional<std::string> marks_in_file_;
};

}  // namespace spool::detail::csv
