#include <spool/io/csv/detail/cell.h>
#include <spool/io/csv/detail/column.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace spool::detail::csv {
namespace {

/// The cells of one kind in a column.
struct Tally {
  void add(const Row& row) { first = count++ == 0 ? &row : first; }
  explicit operator bool() const { return count > 0; }

  size_t count = 0;
  const Row* first = nullptr;
};

/// Why the dtype cannot hold a number, or nothing. Fractions are rounded; whole numbers never are.
std::string_view loss_in(DType dtype, const Number& number) {
  const bool narrow = dtype == DType::f32;
  const double size = std::abs(number.value);
  if (size < (narrow ? 0x1p24 : 0x1p53) || std::isinf(size)) return {};
  if (std::isnan(size) || (narrow && size > std::numeric_limits<float>::max()))
    return "is out of the range of";
  const std::string_view plain = number.plain;
  const size_t point = std::min(plain.find_first_of(".eE"), plain.size());
  if (plain.find_first_not_of(".0", point) != std::string_view::npos) return {};
  const size_t first = plain.find_first_not_of("-0");
  const std::string held = fmt::format("{:.0f}", narrow ? static_cast<float>(size) : size);
  return held == plain.substr(first, point - first) ? "" : "is a whole number that would change in";
}

/// Spreadsheets write TRUE where Python writes True.
std::string_view usual_spelling(std::string_view label) {
  if (label == "TRUE" || label == "True") return "true";
  return label == "FALSE" || label == "False" ? "false" : label;
}

/// The label with a ? for each Latin letter with an accent, where that is a character of its own
/// (`combining`) or part of the letter.
std::string without_accents(std::string_view label, bool combining) {
  std::string result;
  for (size_t i = 0; i < label.size(); ++i) {
    const auto byte = static_cast<unsigned char>(label[i]);
    if (combining ? byte != 0xCC : byte < 0xC3 || byte > 0xC8) {
      result += label[i];
      continue;
    }
    if (combining && !result.empty()) result.pop_back();
    result += '?';
    ++i;
  }
  return result;
}

using FirstRows = std::vector<std::pair<std::string_view, const Row*>>;

void refuse_lookalikes(const Sheet& sheet, size_t place, const FirstRows& labels) {
  std::unordered_map<std::string, size_t> plain;
  std::unordered_map<std::string, size_t> accented;
  const auto refuse = [&](size_t i, size_t other, std::string_view difference) {
    sheet.refuse(*labels[i].second, place,
                 fmt::format("{} differs from {} on line {} only in {}. Spell them alike, or list "
                             "the column in the option text to keep both",
                             shown(labels[i].first), shown(labels[other].first),
                             labels[other].second->line, difference));
  };
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto [found, is_new] = plain.emplace(folded(labels[i].first), i);
    if (!is_new) refuse(i, found->second, "case, spacing or punctuation");
    const std::string bare = without_accents(labels[i].first, false);
    if (bare != labels[i].first) accented.emplace(bare, i);
  }
  for (size_t i = 0; i < labels.size() && !accented.empty(); ++i) {
    const auto found = accented.find(without_accents(labels[i].first, true));
    if (found != accented.end() && found->first != labels[i].first)
      refuse(i, found->second, "its accents, or in how they are stored");
  }
}

}  // namespace

struct ColumnReader::Survey {
  Tally numbers, words, quantities, dates;
  /// The numbers that need a decimal point, that need a decimal comma, and that change with it.
  Tally points, commas, ambiguous;
};

ColumnReader::ColumnReader(const Sheet& sheet, const CsvOptions& options)
    : sheet_(sheet), options_(options), skipped_(sheet.rows().size()) {}

Column ColumnReader::read(const Request& request) {
  const size_t place = request.place;
  const auto labels = [&](CsvColumn meaning) {
    std::vector<double> values = read_classes(place, meaning.classes);
    return Column{std::move(meaning), std::move(values)};
  };
  if (request.like && !request.like->classes.empty()) return labels(*request.like);
  if (request.as_text) return labels({sheet_.name(place), find_classes(place, true)});

  const Survey found = survey(place);
  const auto refuse = [&](const Tally& tally, std::string_view cause) {
    sheet_.refuse(*tally.first, place,
                  fmt::format("{} {}", shown(sheet_.cell(*tally.first, place)), cause));
  };
  if (!found.words) {
    return {request.like ? *request.like : CsvColumn{sheet_.name(place)},
            read_numbers(place, decimal_mark(place, found))};
  }
  if (request.like) refuse(found.words, "is no number, and the other table has numbers here");
  if (found.numbers.count >= found.words.count) {
    refuse(found.words,
           fmt::format("is no number, unlike {} of the column's cells. Correct it, or list it in "
                       "the option missing_words, its line in skip_lines, or the column in text{}",
                       found.numbers.count,
                       found.words.first < found.numbers.first
                           ? ". If the header is on another line, set header_line"
                           : ""));
  }
  if (found.numbers) {
    refuse(found.numbers,
           fmt::format("is a number, unlike {} on line {}. List the column in the "
                       "option text to read it as labels, or in ignore",
                       shown(sheet_.cell(*found.words.first, place)), found.words.first->line));
  }
  if (2 * found.quantities.count > found.words.count) {
    refuse(found.quantities,
           "is a number with a unit or a symbol. Save the column as plain numbers, or list it in "
           "the option text to read it as labels, or in ignore");
  }
  if (2 * found.dates.count > found.words.count) {
    refuse(found.dates,
           "is a date that would not be numbered in the order of time. Write it year first, or "
           "list the column in the option text or ignore");
  }
  return labels({sheet_.name(place), find_classes(place, false)});
}

bool ColumnReader::is_missing(std::string_view cell) const {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return cell.empty() || std::ranges::any_of(options_.missing_words, [&](std::string_view word) {
           return std::ranges::equal(cell, word, {}, lower, lower);
         });
}

ColumnReader::Survey ColumnReader::survey(size_t place) const {
  Survey found;
  for (const Row& row : sheet_.rows()) {
    const std::string_view cell = sheet_.cell(row, place);
    if (is_missing(cell)) continue;
    const bool marked = std::ranges::any_of(cell, [](char c) { return c == '.' || c == ','; });
    const bool point = parse_number(cell, '.').has_value();
    const bool comma = marked && parse_number(cell, ',');
    (point || comma ? found.numbers : found.words).add(row);
    if (!point && !comma) {
      if (is_quantity(cell)) found.quantities.add(row);
      if (is_local_date(cell)) found.dates.add(row);
    } else if (marked) {
      (point && comma ? found.ambiguous : point ? found.points : found.commas).add(row);
    }
  }
  return found;
}

char ColumnReader::decimal_mark(size_t place, const Survey& found) {
  if (options_.decimal) return *options_.decimal;
  if (found.points && found.commas) {
    const auto [usual, odd] =
        std::minmax(found.points, found.commas,
                    [](const Tally& a, const Tally& b) { return a.count > b.count; });
    sheet_.refuse(*odd.first, place,
                  fmt::format("{} has another decimal mark than {} on line {}. Write them alike",
                              shown(sheet_.cell(*odd.first, place)),
                              shown(sheet_.cell(*usual.first, place)), usual.first->line));
  }
  if (found.commas) return ',';
  if (found.points || !found.ambiguous) return '.';

  // The column does not say what 1.234 is, but the other columns may agree.
  if (!marks_in_file_) {
    marks_in_file_.emplace();
    for (size_t other = 0; other < sheet_.width(); ++other) {
      const Survey there = survey(other);
      if (there.points && !there.words) *marks_in_file_ += '.';
      if (there.commas && !there.words) *marks_in_file_ += ',';
    }
    std::ranges::sort(*marks_in_file_);
  }
  const std::string& marks = *marks_in_file_;
  if (!marks.empty() && marks.front() == marks.back()) return marks.front();

  // Between commas, a point is a decimal point.
  const bool usual_form = marks.empty() && sheet_.separator() == ',';
  for (const Row& row : sheet_.rows()) {
    const std::string_view cell = sheet_.cell(row, place);
    if (is_missing(cell) || cell.find_first_of(usual_form ? "," : ".,") == std::string_view::npos)
      continue;
    sheet_.refuse(
        row, place,
        fmt::format("{} is {} with a decimal point, and {} with a decimal comma. Set the "
                    "option decimal to '.' or ','",
                    shown(cell), parse_number(cell, '.')->value, parse_number(cell, ',')->value));
  }
  return '.';
}

std::vector<double> ColumnReader::read_numbers(size_t place, char decimal) {
  std::vector<double> values;
  values.reserve(sheet_.rows().size());
  for (const Row& row : sheet_.rows()) {
    const std::string_view cell = sheet_.cell(row, place);
    if (is_missing(cell)) {
      values.push_back(gap(values.size(), place));
      continue;
    }
    const std::optional<Number> number = parse_number(cell, decimal);
    if (!number) {
      sheet_.refuse(
          row, place,
          fmt::format("{} is no number where the option decimal is {:?}", shown(cell), decimal));
    }
    if (const std::string_view loss = loss_in(options_.dtype, *number); !loss.empty()) {
      sheet_.refuse(row, place,
                    fmt::format("{} {} {}. {} the column in the option text or ignore", shown(cell),
                                loss, options_.dtype,
                                loss_in(DType::f64, *number).empty()
                                    ? "Set the option dtype to float64, or list"
                                    : "List"));
    }
    values.push_back(number->value);
  }
  return values;
}

std::vector<std::string> ColumnReader::find_classes(size_t place, bool as_written) const {
  std::unordered_map<std::string_view, double> values;
  FirstRows labels;
  bool all_numbers = true;
  for (const Row& row : sheet_.rows()) {
    const std::string_view cell = sheet_.cell(row, place);
    if (as_written ? cell.empty() : is_missing(cell)) continue;
    const std::string_view label = as_written ? cell : usual_spelling(cell);
    if (values.contains(label)) continue;
    const std::optional<Number> number = parse_number(label, options_.decimal.value_or('.'));
    all_numbers &= number && !std::isnan(number->value);
    values[label] = all_numbers ? number->value : 0;
    labels.emplace_back(label, &row);
    if (options_.dtype == DType::f32 && labels.size() > 1 << 24)
      sheet_.refuse(row, place, "float32 cannot number more labels. Set the option dtype");
  }
  if (!as_written) refuse_lookalikes(sheet_, place, labels);

  // Sorted, so that the order of the rows does not matter, and with 2 before 10.
  std::ranges::sort(labels, {}, [&](const auto& entry) {
    return std::pair(all_numbers ? values[entry.first] : 0, entry.first);
  });
  std::vector<std::string> classes;
  classes.reserve(labels.size());
  for (const auto& [label, row] : labels) classes.emplace_back(label);
  return classes;
}

std::vector<double> ColumnReader::read_classes(size_t place,
                                               const std::vector<std::string>& classes) {
  std::unordered_map<std::string_view, double> numbers;
  for (size_t i = 0; i < classes.size(); ++i) numbers.emplace(classes[i], static_cast<double>(i));

  std::vector<double> values;
  values.reserve(sheet_.rows().size());
  for (const Row& row : sheet_.rows()) {
    const std::string_view cell = sheet_.cell(row, place);
    auto found = numbers.find(cell);
    if (found == numbers.end()) found = numbers.find(usual_spelling(cell));
    if (found != numbers.end()) {
      values.push_back(found->second);
    } else if (is_missing(cell)) {
      values.push_back(gap(values.size(), place));
    } else if (options_.unseen == CsvGap::refuse) {
      sheet_.refuse(
          row, place,
          fmt::format("{} is none of the other table's {} labels, such as {}. Correct it, "
                      "or set the option unseen to nan or skip_row",
                      shown(cell), classes.size(), shown(classes.front())));
    } else {
      if (options_.unseen == CsvGap::skip_row) skipped_[values.size()] = true;
      values.push_back(NAN);
    }
  }
  return values;
}

double ColumnReader::gap(size_t row, size_t place) {
  if (options_.missing == CsvGap::skip_row) skipped_[row] = true;
  if (options_.missing != CsvGap::refuse) return NAN;
  const std::string_view cell = sheet_.cell(sheet_.rows()[row], place);
  sheet_.refuse(
      sheet_.rows()[row], place,
      fmt::format("{}. Set the option missing to nan or skip_row, or list the column in "
                  "ignore{}",
                  cell.empty() ? "the cell is empty" : shown(cell) + " is a missing value",
                  cell.empty() ? "" : ", or in text if this is a label"));
}

}  // namespace spool::detail::csv
