#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/sheet.h>

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <unordered_set>

namespace spool::detail::csv {
namespace {

/// The first row that is no title, note or comment. Those fill fewer cells than the table does.
size_t find_header(const Grid& grid) {
  const std::vector<Row>& rows = grid.rows;
  const size_t size = grid.usual_size();
  size_t full = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].size == size && (rows[full].size != size || rows[i].filled > rows[full].filled))
      full = i;
  }
  const size_t width = rows[full].filled;

  for (size_t i = 0; i < full; ++i) {
    const Row& row = rows[i];
    if (row.size != size && grid.cell(row, 0).starts_with('#')) continue;
    const bool over_row_names = grid.cell(row, 0).empty() && row.filled + 1 == width;
    if (row.filled >= width || over_row_names) return i;
    if (2 * size_t{row.filled} <= width) continue;
    // Notes may be nearly as wide as a narrow table, but a blank line sets them apart.
    size_t last = i;
    while (last < full && rows[last + 1].line == rows[last].line + 1) ++last;
    if (last == full) return i;
    i = last;
  }
  return full;
}

}  // namespace

Sheet::Sheet(const std::string& path, const CsvOptions& options)
    : path_(path), grid_(read_grid(path, options)), separator_given_(options.separator) {
  if (grid_.rows.empty()) refuse("there are no rows to read");
  const Row* header = nullptr;
  if (options.header_line != 0) {
    first_row_ = (options.header_line ? 0 : find_header(grid_)) + 1;
    header = &grid_.rows[first_row_ - 1];
    if (header->line != options.header_line.value_or(header->line))
      refuse(fmt::format("header_line is {}, and that line is blank", *options.header_line));
  }
  read_names(header, options);
  if (header) check_header(*header, options);
  check_sizes(header ? *header : rows().front());
}

void Sheet::read_names(const Row* header, const CsvOptions& options) {
  const Row& first = header ? *header : rows().front();
  for (size_t place = 0; place < first.size; ++place) {
    if (header) {
      names_.emplace_back(cell(first, place));
    } else {
      names_.push_back(first_filled(place) ? fmt::format("column {}", place + 1) : "");
    }
  }
  if (!options.names.empty()) {
    const size_t count = options.names.size();
    if (count > width() || std::ranges::any_of(names_ | std::views::drop(count),
                                               [](const auto& name) { return !name.empty(); })) {
      refuse(fmt::format("line {} has {} cells, and the option names has {}", first.line, width(),
                         count));
    }
    std::ranges::copy(options.names, names_.begin());
  }
  for (size_t place = 0; place < width(); ++place) {
    if (names_[place].empty()) continue;
    exact_places_[names_[place]].push_back(place);
    folded_places_[folded(names_[place])].push_back(place);
  }
}

void Sheet::check_header(const Row& header, const CsvOptions& options) const {
  const auto refuse_as_data = [&](size_t place, std::string_view sign) {
    refuse(fmt::format(
        "line {0}, column {1}: the name {2} {3}, so the header seems to be missing. Set the option "
        "header_line to 0 if it is, or to {0} if this is the header. If {4:?} does not separate "
        "the cells, set the option separator",
        header.line, place + 1, shown(cell(header, place)), sign, separator()));
  };
  const auto places = std::views::iota(size_t{0}, width());
  for (const size_t place : places) {
    if (!options.header_line && is_number(cell(header, place)))
      refuse_as_data(place, "is a number");
  }
  if (rows().empty())
    refuse(fmt::format("there are no rows below the header, line {}", header.line));

  // A word above a number is proof of a header.
  const bool proven = options.header_line || std::ranges::any_of(places, [&](size_t place) {
                        return is_number(cell(rows().front(), place));
                      });
  for (const Row& row : rows()) {
    size_t repeats = 0;
    for (size_t place = 0; place < row.size; ++place) {
      if (cell(row, place).empty() || cell(row, place) != cell(header, place)) continue;
      if (!proven) refuse_as_data(place, fmt::format("is also a value on line {}", row.line));
      repeats += is_number(cell(row, place)) ? 0 : 1;
    }
    if (repeats > 1 && repeats == header.filled)
      refuse(fmt::format("line {} repeats the header. List it in the option skip_lines", row.line));
  }
}

void Sheet::check_sizes(const Row& first) const {
  size_t named = width();
  while (named > 1 && names_[named - 1].empty()) --named;
  // Spare separators at the end of a row are harmless, unless they may be a gap that was pushed
  // along by a separator too many.
  const size_t usual = grid_.usual_size();
  const bool ends_in_gaps =
      std::ranges::any_of(rows(), [&](const Row& row) { return cell(row, named - 1).empty(); });
  for (const Row& row : rows()) {
    bool fits = row.size >= named && (row.size <= std::max(width(), usual) || !ends_in_gaps);
    for (size_t place = width(); place < row.size; ++place) fits &= cell(row, place).empty();
    if (fits) continue;
    refuse(fmt::format(
        "line {} has {} cell{}, and line {} has {}. A cell with {:?} in it needs quotes. The "
        "options skip_lines and last_line leave lines out; header_line and separator correct a "
        "wrong guess",
        row.line, row.size, row.size == 1 ? "" : "s", first.line, width(), separator()));
  }

  const auto words = [&](const Row& row) {
    const std::string text = folded(cell(row, 0));
    return std::ranges::count(text, ' ') + 1;
  };
  const std::string_view top = cell(rows().front(), 0);
  if (width() == 1 && !separator_given_ && words(first) > 1 &&
      words(first) == words(rows().front()) &&
      (is_number(top.substr(0, top.find(' '))) || is_number(top.substr(top.rfind(' ') + 1)))) {
    refuse(fmt::format(
        "line {} is one cell, but seems to be several with spaces between them. Set the option "
        "separator to ' ' if so, or else to ','",
        rows().front().line));
  }
}

const Row* Sheet::first_filled(size_t place) const {
  for (const Row& row : rows()) {
    if (!cell(row, place).empty()) return &row;
  }
  return nullptr;
}

std::string Sheet::name(size_t place) const {
  const auto found = exact_places_.find(names_[place]);
  const bool own = found != exact_places_.end() && found->second.size() == 1;
  return own ? names_[place] : fmt::format("column {}", place + 1);
}

std::optional<size_t> Sheet::find(const std::string& name) const {
  const auto only = [&](const std::vector<size_t>& places) {
    if (places.size() > 1) {
      refuse(fmt::format(
          "line {}: columns {} and {} are both named {}. Rename them with the option names, or "
          "choose by place, as in \"column {}\", with the option features",
          grid_.rows[first_row_ == 0 ? 0 : first_row_ - 1].line, places[0] + 1, places[1] + 1,
          shown(name), places[1] + 1));
    }
    return places[0];
  };
  if (exact_places_.contains(name)) return only(exact_places_.at(name));
  const std::string key = folded(trimmed(name));
  if (folded_places_.contains(key)) return only(folded_places_.at(key));

  constexpr std::string_view prefix = "column ";
  if (!key.starts_with(prefix)) return std::nullopt;
  size_t number = 0;
  const char* last = key.data() + key.size();
  const bool whole = std::from_chars(key.data() + prefix.size(), last, number).ptr == last;
  return whole && number >= 1 && number <= width() ? std::optional(number - 1) : std::nullopt;
}

size_t Sheet::place_of(const std::string& name) const {
  if (const auto place = find(name)) return *place;
  constexpr size_t most = 30;
  std::string list;
  for (size_t place = 0; place < std::min(width(), most); ++place)
    list += (place == 0 ? "" : ", ") + shown(this->name(place));
  refuse(fmt::format("there is no column {}. The columns are {}{}", shown(name), list,
                     width() > most ? ", ..." : ""));
}

bool Sheet::is_data(size_t place) const {
  if (!names_[place].empty()) return place_of(names_[place]) == place;
  const Row* filled = first_filled(place);
  if (!filled) return false;

  // pandas and R write the rows' names first, under an empty heading.
  std::unordered_set<std::string_view> seen;
  if (place == 0 &&
      std::ranges::all_of(rows(), [&](const Row& row) { return seen.insert(cell(row, 0)).second; }))
    return false;
  refuse(*filled, place,
         fmt::format("{} is in a column without a name. Name it with the option names, list it in "
                     "ignore, or set header_line if the header is on another line",
                     shown(cell(*filled, place))));
}

void Sheet::refuse(const Row& row, size_t place, std::string_view cause) const {
  refuse(fmt::format(
      "line {}, column {}: {}", row.line,
      names_[place].empty() || first_row_ == 0 ? std::to_string(place + 1) : shown(names_[place]),
      cause));
}

}  // namespace spool::detail::csv
