#pragma once

#include <spool/io/csv/csv.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail::csv {

struct Row {
  int64_t line;
  uint32_t first_cell;
  uint32_t size;
  uint32_t filled;  ///< the count of cells that are not empty
};

/// A file cut into trimmed cells, without its blank rows.
struct Grid {
  /// Empty past the row's end.
  std::string_view cell(const Row& row, size_t place) const {
    if (place >= row.size) return {};
    const size_t i = row.first_cell + place;
    return {text.data() + offsets[i], offsets[i + 1] - offsets[i]};
  }

  /// The commonest size among the rows of several cells, or else 1.
  size_t usual_size() const;

  char separator = ',';
  std::vector<Row> rows;
  std::string text;
  std::vector<uint32_t> offsets = {0};
};

/// Finds the separator, and reads the lines that the options leave in.
Grid read_grid(const std::string& path, const CsvOptions& options);

[[noreturn]] void refuse_file(const std::string& path, std::string_view cause);

}  // namespace spool::detail::csv
