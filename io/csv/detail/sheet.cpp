#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/sheet.h>
#include <spool/io/csv/detail/text_index.h>

#include <algorithm>
#include <charconv>

namespace spool::detail::csv {
namespace {

/// The first row that is no title, note or comment. Those fill fewer cells than the table does.
size_t find_header(const std::vector<Row>& rows, size_t size) {
  size_t full = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].size == size && (rows[full].size != size || rows[i].filled > rows[full].filled))
      full = i;
  }
  const size_t width = rows[full].filled;

  for (size_t i = 0; i < full; ++i) {
    const Row& row = rows[i];
    if (row.size != size && row.initial == '#') continue;
    const bool over_row_names = row.initial == '\0' && row.filled + 1 == width;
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
    : Grid(read_grid(path, options)), path_(path), has_header_(options.header_line != 0) {
  if (rows.empty()) refuse("there are no rows to read");
  const size_t usual = usual_size();
  const auto top = rows.begin() + (options.header_line ? 0 : find_header(rows, usual));
  top_ = *top;
  if (has_header_ && top->line != options.header_line.value_or(top->line))
    refuse(fmt::format("header_line is {}, and that line is blank", *options.header_line));
  const std::string corner(cell(*top, 0));
  for (size_t place = 0; place < top->size; ++place) {
    const std::string_view name = cell(*top, place);
    names_.push_back(has_header_           ? std::string(name)
                     : first_filled(place) ? fmt::format("column {}", place + 1)
                                           : "");
    if (has_header_) columns[place].erase(0, name.end() + 1 - columns[place].data());
  }
  if (has_header_) rows.erase(rows.begin(), top + 1);

  const size_t count = options.names.size();
  const auto is_named = [](const std::string& name) { return !name.empty(); };
  if (count > width() || (count > 0 && std::any_of(names_.begin() + count, names_.end(), is_named)))
    refuse(fmt::format("line {} has {} cells, and the option names has {}", top_.line, width(),
                       count));
  if (has_header_) check_header(options);
  std::ranges::copy(options.names, names_.begin());
  for (size_t place = 0; place < width(); ++place) {
    if (names_[place].empty()) continue;
    exact_places_[names_[place]].push_back(place);
    folded_places_[folded(names_[place])].push_back(place);
  }
  check_sizes(options, corner, std::max(width(), usual));
}

void Sheet::check_header(const CsvOptions& options) const {
  const auto refuse_as_data = [&](size_t place, std::string_view sign) {
    refuse(fmt::format(
        "line {0}, column {1}: the name {2} {3}, so the header seems to be missing. Set the option "
        "header_line to 0 if it is, or to {0} if this is the header. If {4:?} does not separate "
        "the cells, set the option separator",
        top_.line, place + 1, shown(names_[place]), sign, separator));
  };
  const size_t numeric = std::ranges::find_if(names_, is_number) - names_.begin();
  if (!options.header_line && numeric < width()) refuse_as_data(numeric, "is a number");
  if (rows.empty()) refuse(fmt::format("there are no rows below the header, line {}", top_.line));

  bool proven = options.header_line.has_value();  // or by a word above a number
  for (size_t place = 0; place < width(); ++place)
    proven = proven || is_number(cell(rows[0], place));
  std::vector<uint32_t> repeats(rows.size());
  for (size_t place = 0; place < width(); ++place) {
    if (names_[place].empty()) continue;
    size_t count = 0;
    for_each(place, [&](const Row& row, std::string_view cell) {
      if (cell != names_[place]) return;
      if (!proven) refuse_as_data(place, fmt::format("is also a value on line {}", row.line));
      if (++count,
          ++repeats[&row - rows.data()] == top_.filled && top_.filled > 1 && numeric == width())
        refuse(
            fmt::format("line {} repeats the header. List it in the option skip_lines", row.line));
    });
    if (proven && count == 0) return;
  }
}

void Sheet::check_sizes(const CsvOptions& options, std::string_view corner, size_t usual) const {
  size_t named = width();
  while (named > 1 && names_[named - 1].empty()) --named;
  // Spare separators at the end of a row are harmless, unless they may be a gap that was pushed
  // along by a separator too many.
  const bool ends_in_gaps = find_row(named - 1, [](auto&, auto cell) { return cell.empty(); });
  for (const Row& row : rows) {
    if (row.size >= named && (row.size <= usual || !ends_in_gaps) && row.reach <= width()) continue;
    refuse(fmt::format(
        "line {} has {} cell{}, and line {} has {}. A cell with {:?} in it needs quotes. The "
        "options skip_lines and last_line leave lines out; header_line and separator correct a "
        "wrong guess",
        row.line, row.size, row.size == 1 ? "" : "s", top_.line, width(), separator));
  }

  const auto spaces = [](std::string_view cell) { return std::ranges::count(folded(cell), ' '); };
  const std::string_view first = cell(rows[0], 0);
  if (width() == 1 && !options.separator && spaces(corner) > 0 && spaces(corner) == spaces(first) &&
      (is_number(first.substr(0, first.find(' '))) ||
       is_number(first.substr(first.rfind(' ') + 1)))) {
    refuse(fmt::format(
        "line {} is one cell, but seems to be several with spaces between them. Set the option "
        "separator to ' ' if so, or else to ','",
        rows[0].line));
  }
}

std::string Sheet::name(size_t place) const {
  const auto found = exact_places_.find(names_[place]);
  const bool own = found != exact_places_.end() && found->second.size() == 1;
  return own ? names_[place] : fmt::format("column {}", place + 1);
}

std::optional<size_t> Sheet::find(const std::string& name) const {
  const auto only = [&](const std::vector<size_t>& places) {
    if (places.size() == 1) return places[0];
    refuse(
        fmt::format("line {}: columns {} and {} are both named {}. Rename them with the option "
                    "names, or choose by place, as in \"column {}\", with the option features",
                    top_.line, places[0] + 1, places[1] + 1, shown(name), places[1] + 1));
  };
  if (exact_places_.contains(name)) return only(exact_places_.at(name));
  const std::string key = folded(trimmed(name));
  if (folded_places_.contains(key)) return only(folded_places_.at(key));

  if (!key.starts_with("column ")) return std::nullopt;
  size_t number = 0;
  const bool whole = *std::from_chars(&key[7], key.data() + key.size(), number).ptr == '\0';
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
  std::vector<std::string_view> seen;
  TextIndex index{[&](size_t i) { return seen[i]; }};
  const auto repeats = [&](const Row& /*row*/, std::string_view name) {
    seen.push_back(name);
    return index.find(name, seen.size() - 1) != seen.size() - 1;
  };
  if (place == 0 && !find_row(0, repeats)) return false;
  refuse(*filled, place,
         fmt::format("{} is in a column without a name. Name it with the option names, list it in "
                     "ignore, or set header_line if the header is on another line",
                     shown(cell(*filled, place))));
}

void Sheet::refuse(const Row& row, size_t place, std::string_view cause) const {
  const bool named = has_header_ && !names_[place].empty();
  const std::string column = named ? shown(names_[place]) : std::to_string(place + 1);
  refuse(fmt::format("line {}, column {}: {}", row.line, column, cause));
}

}  // namespace spool::detail::csv
