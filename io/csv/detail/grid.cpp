#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/grid.h>

#include <csv.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <unordered_set>

namespace spool::detail::csv {
namespace {

constexpr uintmax_t most_bytes = uintmax_t{2} << 30;
constexpr size_t most_columns = 1'000'000;
constexpr size_t sampled_rows = 200;

std::string read_bytes(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) refuse_file(path, error.message());
  if (size > most_bytes)
    refuse_file(path, fmt::format("it has {} bytes, and the limit is 2 GiB", size));
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse_file(path, std::generic_category().message(errno));
  if (!file.read(bytes.data(), std::ssize(bytes)))
    refuse_file(path, "it cannot be read to its end");
  return bytes;
}

/// Takes the first line off a text, with its LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
  size_t end =
      std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  if (end < text.size()) end += text.substr(end).starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  return line;
}

/// Feeds libcsv line by line, so that each row knows where it starts.
class Splitter {
 public:
  Splitter(const CsvOptions& options, char separator)
      : options_(options), skipped_(options.skip_lines.begin(), options.skip_lines.end()) {
    csv_init(&parser_, strict);
    csv_set_delim(&parser_, separator);
    grid_.separator = separator;
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  /// Stops at the first fault, and returns it.
  std::optional<std::string> split(std::string_view text, size_t most_rows = SIZE_MAX) {
    // libcsv's buffer grows in equal steps, which would be quadratic in a long cell.
    csv_set_blk_size(&parser_, text.size() + 2);
    for (int64_t number = 1; !text.empty() && number <= options_.last_line.value_or(number) &&
                             grid_.rows.size() < most_rows;
         ++number) {
      const std::string_view line = take_line(text);
      if (number < options_.header_line.value_or(0) || skipped_.contains(number)) continue;
      if (row_.line == 0) row_.line = number;
      if (line.find('\0') != std::string_view::npos) {
        return fmt::format(
            "line {} has a NUL byte, so this is not UTF-8 text. Save the file as \"CSV UTF-8\"",
            number);
      }
      if (!feed(line)) return quote_fault("has more text after its closing quote");
      if (too_wide_)
        return fmt::format("line {} has more than the limit of {} columns", number, most_columns);
    }
    if (csv_fini(&parser_, end_cell, end_row, this) != 0) return quote_fault("is never closed");
    return std::nullopt;
  }

  Grid& grid() { return grid_; }

 private:
  static constexpr unsigned char strict = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL;

  bool feed(std::string_view line) {
    while (true) {
      line.remove_prefix(csv_parse(&parser_, line.data(), line.size(), end_cell, end_row, this));
      if (line.empty()) return true;
      if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      if (parser_.quoted != 0) return false;
      // A quote inside a bare cell, as in 5" nail, can only mean itself.
      csv_set_opts(&parser_, 0);
      line.remove_prefix(csv_parse(&parser_, line.data(), 1, end_cell, end_row, this));
      csv_set_opts(&parser_, strict);
    }
  }

  std::string quote_fault(std::string_view fault) const {
    return fmt::format(
        "line {}, column {}: a cell in quotes {}. A quote inside such a cell is written twice. If "
        "the line is no part of the table, list it in the option skip_lines",
        row_.line, row_.size + 1, fault);
  }

  static void end_cell(void* bytes, size_t size, void* splitter) {
    Splitter& self = *static_cast<Splitter*>(splitter);
    self.too_wide_ |= self.row_.size == most_columns;
    if (self.too_wide_) return;
    const std::string_view cell = trimmed({static_cast<const char*>(bytes), size});
    self.grid_.text += cell;
    self.grid_.offsets.push_back(static_cast<uint32_t>(self.grid_.text.size()));
    self.row_.size += 1;
    self.row_.filled += cell.empty() ? 0 : 1;
  }

  static void end_row(int /*terminator*/, void* splitter) {
    Splitter& self = *static_cast<Splitter*>(splitter);
    if (self.row_.filled > 0) self.grid_.rows.push_back(self.row_);
    self.row_ = {0, static_cast<uint32_t>(self.grid_.offsets.size() - 1), 0, 0};
  }

  const CsvOptions& options_;
  std::unordered_set<int64_t> skipped_;
  csv_parser parser_{};
  Grid grid_;
  Row row_{};
  bool too_wide_ = false;
};

/// The one that gives the most rows of one size, and then the most numbers. The comma loses a tie,
/// since it has other uses.
char find_separator(std::string_view text, const CsvOptions& options) {
  char best = ',';
  std::pair<size_t, size_t> best_score;
  for (const char separator : {'\t', ';', '|', ','}) {
    Splitter splitter(options, separator);
    splitter.split(text, sampled_rows);
    const Grid& grid = splitter.grid();
    const size_t size = grid.usual_size();
    std::pair<size_t, size_t> score;
    for (const Row& row : grid.rows) {
      if (size == 1 || row.size != size) continue;
      ++score.first;
      for (size_t place = 0; place < size; ++place)
        score.second += is_number(grid.cell(row, place)) ? 1 : 0;
    }
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

}  // namespace

size_t Grid::usual_size() const {
  std::map<size_t, size_t> counts = {{1, 0}};
  for (const Row& row : rows) counts[row.size] += row.size > 1 ? 1 : 0;
  const auto count_then_size = [](const auto& entry) {
    return std::pair(entry.second, entry.first);
  };
  return std::ranges::max_element(counts, {}, count_then_size)->first;
}

Grid read_grid(const std::string& path, const CsvOptions& options) {
  const std::string bytes = read_bytes(path);
  std::string_view text = bytes;
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);

  // Excel's way to name the separator. The line end stays, for the count of lines.
  std::optional<char> separator = options.separator;
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5 && text[4] != '"') {
    separator = separator.value_or(text[4]);
    text.remove_prefix(5);
  }

  Splitter splitter(options, separator ? *separator : find_separator(text, options));
  if (const auto fault = splitter.split(text)) refuse_file(path, *fault);
  return std::move(splitter.grid());
}

void refuse_file(const std::string& path, std::string_view cause) {
  throw FileError("load_csv: {:?}: {}", path, cause);
}

}  // namespace spool::detail::csv
