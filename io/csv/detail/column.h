#pragma once

#include <spool/io/csv/detail/survey.h>

namespace spool::detail::csv {

struct Request {
  size_t place;
  bool as_text = false;
  const CsvColumn* like = nullptr;
};

/// What the columns share.
struct Reading {
  const Sheet& sheet;
  const CsvOptions& options;
  std::vector<bool> skipped;                    ///< the rows that the gaps so far have ruled out
  bool has_points = false, has_commas = false;  ///< as decimal marks, in the columns of numbers
};

/// Decides whether a column holds numbers or labels. `values` come as the survey left them, and go
/// as each row's number, its class, or NaN for a gap. `classes` are found unless they are given.
void read_column(Reading& reading, const Request& request, const Survey& found,
                 std::span<double> values, std::vector<std::string>& classes);

}  // namespace spool::detail::csv
