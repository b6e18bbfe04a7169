#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/column.h>
#include <spool/io/csv/detail/text_index.h>
#include <spool/io/detail/unicode.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <unordered_map>

namespace spool::detail::csv {
namespace {

/// Why the dtype cannot hold a number, or nothing. Fractions are rounded; whole numbers never are.
std::string_view loss_in(DType dtype, double value, std::string_view plain) {
  const bool narrow = dtype == DType::f32;
  const double size = std::abs(value);
  if (size < (narrow ? 0x1p24 : 0x1p53) || std::isinf(size)) return {};
  if (std::isnan(size) || (narrow && size > std::numeric_limits<float>::max()))
    return "is out of the range of";
  const size_t point = std::min(plain.find_first_of(".eE"), plain.size());
  if (plain.find_first_not_of(".0", point) != std::string_view::npos) return {};
  const size_t first = plain.find_first_not_of("-0");
  const std::string held = fmt::format("{:.0f}", narrow ? static_cast<float>(size) : size);
  return held == plain.substr(first, point - first) ? "" : "is a whole number that would change in";
}

bool may_compose(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return static_cast<unsigned char>(c) >= 0x80; }) &&
         valid_length(text) == text.size();
}

/// Makes one label of those that are the same in Unicode's form NFC, such as an accent typed as one
/// character and as two. `spellings` keeps the new ones.
void compose_labels(Survey& found, std::span<double> values, std::deque<std::string>& spellings) {
  for (auto& [label, cells] : found.labels) {
    if (!may_compose(label)) continue;
    if (std::string composed = normalized(label, "NFC"); composed != label)
      label = spellings.emplace_back(std::move(composed));
  }
  if (spellings.empty()) return;
  const auto all = std::exchange(found.labels, {});
  std::unordered_map<std::string_view, size_t> places;
  for (const auto& [label, cells] : all) {
    const auto [place, is_new] = places.try_emplace(label, places.size());
    if (is_new) found.labels.emplace_back(label, CellCount());
    found.labels[place->second].second.add(*cells.first, cells.count);
  }
  for (double& value : values) {
    if (!std::isnan(value))
      value = static_cast<double>(places[all[static_cast<size_t>(value)].first]);
  }
}

struct Column : Request {
  [[noreturn]] void refuse(const Row& row, std::string_view cause) const {
    sheet.refuse(row, place, fmt::format("{} {}", shown(sheet.cell(row, place)), cause));
  }
  std::string quote(const Row& row) const {
    return fmt::format("{} on line {}", shown(sheet.cell(row, place)), row.line);
  }
  double& value_at(const Row& row) const { return values[&row - sheet.rows.data()]; }

  // Whether the row may go without a value.
  bool allows(CsvGap choice, const Row& row) const {
    value_at(row) = NAN;
    if (choice == CsvGap::skip_row) reading.skipped[&row - sheet.rows.data()] = true;
    return choice != CsvGap::refuse;
  }

  void gap(const Row& row, std::string_view cell) const {
    if (allows(options.missing, row)) return;
    constexpr auto cure = "Set the option missing to nan or skip_row, or list the column in ignore";
    if (cell.empty()) sheet.refuse(row, place, fmt::format("the cell is empty. {}", cure));
    refuse(row, fmt::format("is a missing value. {}, or in text if this is a label", cure));
  }

  char decimal_mark() const {
    if (options.decimal) return *options.decimal;
    if (found.points && found.commas) {
      const auto [odd, usual] =
          std::ranges::minmax(found.commas, found.points, {}, &CellCount::count);
      refuse(*odd.first, fmt::format("has another decimal mark than {}. Write them alike",
                                     quote(*usual.first)));
    }
    if (found.points || found.commas || !found.ambiguous) return found.commas ? ',' : '.';
    // The column does not say what 1.234 is, but the others may agree. Failing that, a point
    // between commas is a decimal point.
    if (reading.has_points != reading.has_commas) return reading.has_points ? '.' : ',';
    const CellCount& open =
        !reading.has_points && sheet.separator == ',' ? found.ambiguous_commas : found.ambiguous;
    if (!open) return '.';
    const Readings both = read_both_ways(sheet.cell(*open.first, place));
    refuse(*open.first, fmt::format("is {} with a decimal point, and {} with a decimal comma. Set "
                                    "the option decimal to '.' or ','",
                                    *both.point, *both.comma));
  }

  // Only the cells that the survey could not settle are parsed again.
  void read_numbers(char decimal) const {
    const bool misread = decimal == '.' ? found.commas.count > 0 : found.points || found.ambiguous;
    sheet.for_each(place, [&](const Row& row, std::string_view cell) {
      if (!misread && std::abs(value_at(row)) < 0x1p24) return;
      if (is_missing(cell, options)) return gap(row, cell);
      std::string plain;
      const std::optional<double> number = parse_number(cell, decimal, plain);
      if (!number)
        refuse(row, fmt::format("is no number where the option decimal is {:?}", decimal));
      value_at(row) = *number;
      const std::string_view loss = loss_in(options.dtype, *number, plain);
      if (loss.empty()) return;
      const bool fits_wider = loss_in(DType::f64, *number, plain).empty();
      refuse(row,
             fmt::format("{} {}. {} the column in the option text or ignore", loss, options.dtype,
                         fits_wider ? "Set the option dtype to float64, or list" : "List"));
    });
  }

  void check_labels() const {
    const Row& word = *found.words.first;
    if (like) refuse(word, "is no number, and the other table has numbers here");
    if (found.numbers.count >= found.words.count) {
      const char* hint =
          &word < found.numbers.first ? ". If the header is on another line, set header_line" : "";
      refuse(word, fmt::format(
                       "is no number, unlike {} of the column's cells. Correct it, or list it in "
                       "the option missing_words, its line in skip_lines, or the column in text{}",
                       found.numbers.count, hint));
    }
    const auto refuse_kind = [&](const CellCount& cells, std::string_view kind,
                                 std::string_view cure) {
      refuse(
          *cells.first,
          fmt::format("is {}. {} the column in the option text to read it as labels, or in ignore",
                      kind, cure));
    };
    if (found.numbers) refuse_kind(found.numbers, "a number, unlike " + quote(word), "List");
    CellCount quantities;
    CellCount dates;
    for (const auto& [label, cells] : labels) {
      if (is_quantity(label)) quantities.add(*cells.first, cells.count);
      if (is_local_date(label)) dates.add(*cells.first, cells.count);
    }
    if (2 * quantities.count > found.words.count)
      refuse_kind(quantities, "a number with a unit or a symbol", "Save plain numbers, or list");
    if (2 * dates.count > found.words.count)
      refuse_kind(dates, "a date that would not be numbered in the order of time",
                  "Write it year first, or list");

    TextIndex plain{[&](size_t i) { return folded(labels[i].first); }};
    for (size_t i = 0; i < labels.size(); ++i) {
      const size_t twin = plain.find(plain.text_of(i), i);
      if (twin == i) continue;
      refuse(*labels[i].second.first,
             fmt::format("differs from {} only in case, spacing or punctuation. Spell them alike, "
                         "or list the column in the option text to keep both",
                         quote(*labels[twin].second.first)));
    }
  }

  // Sorted, so that the order of the rows does not matter: 2 before 10, and dates by time.
  std::vector<double> sort_labels(std::vector<std::string>& classes) const {
    if (options.dtype == DType::f32 && labels.size() > 1 << 24)
      sheet.refuse(*labels[1 << 24].second.first, place,
                   "float32 cannot number more labels. Set the option dtype");
    std::vector<std::pair<std::string_view, size_t>> sorted(labels.size());
    for (size_t i = 0; i < labels.size(); ++i) sorted[i] = {labels[i].first, i};
    const auto texts = std::views::keys(sorted);
    const auto sort_by = [&](const auto& key_of) {
      std::vector<decltype(key_of(""))> keys(labels.size());
      std::ranges::transform(texts, keys.begin(), key_of);
      std::ranges::sort(sorted, {},
                        [&](const auto& each) { return std::tie(keys[each.second], each.first); });
    };
    const auto value = [&](std::string_view label) {
      const Readings both = read_both_ways(label);
      return (options.decimal == ',' ? both.comma : both.point).value_or(NAN);
    };
    // Times that differ in their digits alone are in order as they are, but for AM and PM.
    const auto may_be_unsorted = [](std::string_view a, std::string_view b) {
      const auto form = [](char c) { return c >= '0' && c <= '9' ? '0' : c; };
      return form(a[0]) == '0' &&
             ((a.back() | 32) == 'm' || !std::ranges::equal(a, b, {}, form, form));
    };
    if (std::ranges::none_of(texts, [](double x) { return std::isnan(x); }, value)) {
      sort_by(value);
    } else if (!as_text && std::ranges::adjacent_find(texts, may_be_unsorted) != texts.end()) {
      sort_by(time_key);
    } else {
      std::ranges::sort(sorted, {}, [](const auto& each) { return each.first; });
    }
    std::vector<double> numbers(labels.size());
    classes.reserve(labels.size());
    for (const auto& [label, i] : sorted) numbers[i] = classes.size(), classes.emplace_back(label);
    return numbers;
  }

  // Each label's place among another table's classes, or NaN.
  std::vector<double> match_labels(const std::vector<std::string>& classes) const {
    TextIndex index{[&](size_t i) -> std::string_view { return classes[i]; }};
    for (size_t i = 0; i < classes.size(); ++i) index.find(classes[i], i);
    std::vector<double> numbers;
    TextIndex composed{[&](size_t i) { return normalized(made_valid(classes[i]), "NFC"); }};
    for (size_t i = 0; i < classes.size(); ++i) {
      if (may_compose(classes[i])) composed.find(composed.text_of(i), i);
    }
    for (const auto& [label, cells] : labels) {
      size_t number =
          index.find(label, index.find(usual_spelling(label), classes.size(), false), false);
      if (number == classes.size() && may_compose(label))
        number = composed.find(normalized(label, "NFC"), number, false);
      numbers.push_back(number < classes.size() ? static_cast<double>(number) : NAN);
    }
    return numbers;
  }

  void read_classes(std::vector<std::string>& classes) const {
    const std::vector<double> numbers =
        classes.empty() ? sort_labels(classes) : match_labels(classes);
    for (double& value : values)
      value = std::isnan(value) ? value : numbers[static_cast<size_t>(value)];
    if (std::ranges::none_of(values, [](double value) { return std::isnan(value); })) return;
    sheet.for_each(place, [&](const Row& row, std::string_view cell) {
      if (!std::isnan(value_at(row))) return;
      if (is_missing(cell, options)) return gap(row, cell);
      if (allows(options.unseen, row)) return;
      refuse(row, fmt::format("is none of the other table's {} labels, such as {}. Correct it, or "
                              "set the option unseen to nan or skip_row",
                              classes.size(), shown(classes.front())));
    });
  }

  Reading& reading;
  const Survey& found;
  std::span<double> values;
  const Sheet& sheet = reading.sheet;
  const CsvOptions& options = reading.options;
  const std::vector<std::pair<std::string_view, CellCount>>& labels = found.labels;
};

}  // namespace

void read_column(Reading& reading, const Request& request, Survey& found, std::span<double> values,
                 std::vector<std::string>& classes) {
  if (!classes.empty() || request.as_text) {
    const Survey as_text(reading.sheet, request.place, reading.options, values, true);
    return Column{request, reading, as_text, values}.read_classes(classes);
  }
  const Column column{request, reading, found, values};
  if (!found.words) return column.read_numbers(column.decimal_mark());
  std::deque<std::string> spellings;
  if (!found.numbers) compose_labels(found, values, spellings);
  column.check_labels();
  column.read_classes(classes);
}

}  // namespace spool::detail::csv
