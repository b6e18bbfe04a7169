#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/grid.h>
#include <spool/io/detail/input_file.h>

#include <algorithm>
#include <unordered_set>

namespace spool::detail::csv {
namespace {

constexpr size_t most_columns = 1'000'000;
constexpr size_t sampled_rows = 200;

/// Takes the first line off a text that ends in a NUL, with its LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
  size_t end = std::strcspn(&text.front(), "\r\n");
  while (end < text.size() && text[end] == '\0')
    end += 1 + std::strcspn(text.data() + end + 1, "\r\n");
  if (end < text.size()) end += text.substr(end).starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  return line;
}

/// Adds a line's cells to the row. `quoted` holds a cell whose quote is open, also from one line to
/// the next. False if text follows a closing quote.
bool split_line(std::string_view line, Grid& grid, Row& row, std::optional<std::string>& quoted) {
  const char* const end = line.begin() + (line.find_last_not_of("\r\n") + 1);
  const char separator = grid.separator;
  const auto skip_spaces = [&](const char* at) {
    while (at < end && (*at == ' ' || *at == '\t') && *at != separator) ++at;
    return at;
  };
  for (const char* at = line.begin(); at <= end && row.size <= most_columns; ++at) {
    // A quote further inside a bare cell, as in 5" nail, can only mean itself.
    if (!quoted) at = skip_spaces(at);
    if (!quoted && at < end && *at == '"') quoted.emplace(), ++at;
    while (quoted) {
      if (at == line.end()) return true;
      const char c = *at++;
      if (c == '"' && (at >= end || *at != '"')) break;
      *quoted += c == '"' ? *at++ : c;
    }
    const char* first = quoted ? at = skip_spaces(at) : at;
    at += std::min<size_t>(std::string_view(at, end).find(separator), end - at);
    if (quoted && at != first) return false;

    std::string_view cell = quoted ? *quoted : std::string_view(first, at);
    if (!cell.empty() && !(is_solid(cell.front()) && is_solid(cell.back()))) cell = trimmed(cell);
    if (row.size == grid.columns.size()) grid.columns.emplace_back();
    // With the byte after it, which every string has, to make room for the NUL in one call.
    grid.columns[row.size].append(cell.data(), cell.size() + 1).back() = '\0';
    if (row.size++ == 0 && !cell.empty()) row.initial = static_cast<uint8_t>(cell[0]);
    if (!cell.empty()) row.filled += 1, row.reach = row.size;
    quoted.reset();
  }
  return true;
}

/// Stops at the first fault, and returns it.
std::optional<std::string> split(std::string_view text, const CsvOptions& options, Grid& grid,
                                 size_t most_rows = SIZE_MAX) {
  const std::unordered_set<int64_t> skipped(options.skip_lines.begin(), options.skip_lines.end());
  std::optional<std::string> quoted;
  Row row{};
  const auto quote_fault = [&](std::string_view fault) {
    return fmt::format(
        "line {}, column {}: a cell in quotes {}. A quote inside such a cell is written twice. If "
        "the line is no part of the table, list it in the option skip_lines",
        row.line, row.size + 1, fault);
  };
  for (uint32_t number = 1; !text.empty() && grid.rows.size() < most_rows; ++number) {
    const std::string_view line = take_line(text);
    if (number > options.last_line.value_or(number)) break;
    if (number < options.header_line.value_or(0) || skipped.contains(number)) continue;
    if (!quoted) row = {number, 0, 0, 0, '\0'};
    if (line.find('\0') != std::string_view::npos)
      return fmt::format(
          "line {} has a NUL byte, so this is not UTF-8 text. Save the file as \"CSV UTF-8\"",
          number);
    if (!split_line(line, grid, row, quoted))
      return quote_fault("has more text after its closing quote");
    if (row.size > most_columns)
      return fmt::format("line {} has more than the limit of {} columns", number, most_columns);
    if (!quoted && row.filled > 0) grid.rows.push_back(row);
    while (!quoted && row.filled == 0 && row.size > 0) grid.columns[--row.size].pop_back();
  }
  return quoted ? std::optional(quote_fault("is never closed")) : std::nullopt;
}

/// The one that gives the most rows of one size, and then the most numbers. The comma loses a tie,
/// since it has other uses.
char find_separator(std::string_view text, const CsvOptions& options) {
  char best = ',';
  std::pair<size_t, size_t> best_score;
  for (const char separator : {'\t', ';', '|', ','}) {
    Grid grid{separator};
    split(text, options, grid, sampled_rows);
    const size_t size = grid.usual_size();
    if (size == 1) continue;
    std::pair<size_t, size_t> score(std::ranges::count(grid.rows, size, &Row::size), 0);
    const auto count = [&](auto& row, auto cell) {
      score.second += row.size == size && is_number(cell);
    };
    for (size_t place = 0; place < size; ++place) grid.for_each(place, count);
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

}  // namespace

std::string_view Grid::cell(const Row& row, size_t place) const {
  std::string_view found;
  find_row(place, [&](const Row& each, auto text) { return found = text, &each == &row; });
  return found;
}

size_t Grid::usual_size() const {
  std::vector<size_t> counts(columns.size() + 2);
  for (const Row& row : rows) counts[row.size] += row.size > 1 ? 1 : 0;
  const size_t most = std::ranges::max(counts);
  while (counts.back() != most) counts.pop_back();  // the largest size wins a tie
  return most == 0 ? 1 : counts.size() - 1;
}

Grid read_grid(const std::string& path, const CsvOptions& options) {
  InputFile file("load_csv", path);
  if (file.remaining() > int64_t{2} << 30)
    file.refuse("it has {} bytes, and the limit is 2 GiB", file.remaining());
  std::string bytes(file.remaining(), '\0');
  file.read(std::as_writable_bytes(std::span(bytes)), "text");
  std::string_view text = bytes;
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);

  // Excel's way to name the separator. The line end stays, for the count of lines.
  std::optional<char> separator = options.separator;
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5 && text[4] != '"') {
    separator = separator.value_or(text[4]);
    text.remove_prefix(5);
  }

  Grid grid{separator ? *separator : find_separator(text, options)};
  if (const auto fault = split(text, options, grid)) file.refuse("{}", *fault);
  return grid;
}

}  // namespace spool::detail::csv
