#pragma once

#include <spool/io/csv/csv.h>

namespace spool::detail::csv {

struct Row {
  uint32_t line, size, filled;  ///< the last is the count of cells that are not empty
  uint32_t reach : 24,
      initial : 8;  ///< the place after the last of those, and the first cell's first byte
};

/// A file cut into trimmed cells, without its blank rows.
struct Grid {
  /// The first row for which `test(row, cell)` holds in this column. Past a row's end, cells are
  /// empty.
  const Row* find_row(size_t place, const auto& test) const {
    const char* at = columns[place].data();
    for (const Row& row : rows) {
      const std::string_view cell = place < row.size ? at : "";
      if (test(row, cell)) return &row;
      at += place < row.size ? cell.size() + 1 : 0;
    }
    return nullptr;
  }
  void for_each(size_t place, const auto& visit) const {
    find_row(place, [&](const Row& row, std::string_view cell) { return visit(row, cell), false; });
  }
  /// It walks there from the top.
  std::string_view cell(const Row& row, size_t place) const;
  /// The commonest size among the rows of several cells, or else 1.
  size_t usual_size() const;

  char separator = ',';
  std::vector<Row> rows = {};
  std::vector<std::string> columns = {};  ///< each one's cells, with a NUL after each
};

/// Finds the separator, and reads the lines that the options leave in.
Grid read_grid(const std::string& path, const CsvOptions& options);

}  // namespace spool::detail::csv
