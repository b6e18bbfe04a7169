#pragma once

#include <spool/io/csv/detail/grid.h>

#include <unordered_map>

namespace spool::detail::csv {

/// The table within a file: named columns, and at least one row that fits them, below the header.
class Sheet : public Grid {
 public:
  Sheet(const std::string& path, const CsvOptions& options);

  size_t width() const { return names_.size(); }
  const Row* first_filled(size_t place) const {
    return find_row(place, [](const Row& /*row*/, std::string_view cell) { return !cell.empty(); });
  }

  /// "column 3" where it has none of its own.
  std::string name(size_t place) const;
  /// Both refuse a name that several columns have.
  std::optional<size_t> find(const std::string& name) const;
  size_t place_of(const std::string& name) const;
  /// False for padding and row names. Refuses any other column without a name of its own.
  bool is_data(size_t place) const;

  [[noreturn]] void refuse(std::string_view cause) const {
    throw FileError("load_csv: {:?}: {}", path_, cause);
  }
  [[noreturn]] void refuse(const Row& row, size_t place, std::string_view cause) const;

 private:
  void check_header(const CsvOptions& options) const;
  void check_sizes(const CsvOptions& options, std::string_view corner, size_t usual) const;

  std::string path_;
  Row top_{};  ///< the header, or else the first row
  bool has_header_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, std::vector<size_t>> exact_places_, folded_places_;
};

}  // namespace spool::detail::csv
