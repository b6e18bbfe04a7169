#pragma once

#include <spool/io/csv/detail/grid.h>

#include <span>
#include <unordered_map>

namespace spool::detail::csv {

/// The table within a file: named columns, and at least one row that fits them.
class Sheet {
 public:
  Sheet(const std::string& path, const CsvOptions& options);

  size_t width() const { return names_.size(); }
  char separator() const { return grid_.separator; }
  std::span<const Row> rows() const { return std::span(grid_.rows).subspan(first_row_); }
  std::string_view cell(const Row& row, size_t place) const { return grid_.cell(row, place); }
  /// The first row with something in this column, if any.
  const Row* first_filled(size_t place) const;

  /// "column 3" where it has none of its own.
  std::string name(size_t place) const;
  /// Both refuse a name that several columns have.
  std::optional<size_t> find(const std::string& name) const;
  size_t place_of(const std::string& name) const;
  /// False for padding and row names. Refuses any other column without a name of its own.
  bool is_data(size_t place) const;

  [[noreturn]] void refuse(std::string_view cause) const { refuse_file(path_, cause); }
  [[noreturn]] void refuse(const Row& row, size_t place, std::string_view cause) const;

 private:
  void read_names(const Row* header, const CsvOptions& options);
  void check_header(const Row& header, const CsvOptions& options) const;
  void check_sizes(const Row& first) const;

  std::string path_;
  Grid grid_;
  bool separator_given_;
  size_t first_row_ = 0;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::vector<size_t>> exact_places_, folded_places_;
};

}  // namespace spool::detail::csv
