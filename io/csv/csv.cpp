#include <spool/core/kernels/primitives/copy.h>
#include <spool/io/csv/csv.h>
#include <spool/io/csv/detail/column.h>
#include <spool/io/detail/encoding.h>
#include <spool/ops/losses.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace spool {
namespace detail::csv {
namespace {

void check_options(const CsvOptions& options) {
  if (options.dtype != DType::f32 && options.dtype != DType::f64)
    throw DTypeError("load_csv: dtype is {}, and must be float32 or float64", options.dtype);
  if (options.decimal && options.decimal != '.' && options.decimal != ',')
    throw ValueError("load_csv: decimal is {:?}, and must be '.' or ','", *options.decimal);
  if (options.separator == '"' || options.separator == '\n' || options.separator == '\r')
    throw ValueError("load_csv: the separator cannot be {:?}", *options.separator);
  if (options.header_line.value_or(0) < 0 || options.last_line.value_or(1) < 1 ||
      std::ranges::any_of(options.skip_lines, [](int64_t line) { return line < 1; }))
    throw ValueError("load_csv: header_line, last_line and skip_lines count lines from 1");
  if (options.like && !(options.target.empty() && options.features.empty() &&
                        options.ignore.empty() && options.text.empty())) {
    throw ValueError(
        "load_csv: like chooses the columns, so target, features, ignore and text cannot be given");
  }
}

struct Choice {
  std::vector<Request> features;
  std::optional<Request> target;
};

Choice choose_like(const Sheet& sheet, const CsvColumns& like) {
  Choice choice;
  for (const CsvColumn& column : like.features)
    choice.features.push_back({.place = sheet.place_of(column.name), .like = &column});
  const auto target = like.target ? sheet.find(like.target->name) : std::nullopt;
  if (target && sheet.first_filled(*target)) choice.target = {*target, false, &*like.target};
  return choice;
}

Choice choose(const Sheet& sheet, const CsvOptions& options) {
  if (options.like) return choose_like(sheet, *options.like);

  std::vector<bool> text(sheet.width());
  std::vector<bool> left_out(sheet.width());
  for (const std::string& name : options.text) text[sheet.place_of(name)] = true;
  for (const std::string& name : options.ignore) left_out[sheet.place_of(name)] = true;

  Choice choice;
  if (!options.target.empty()) {
    const size_t place = sheet.place_of(options.target);
    choice.target = {place, text[place]};
    left_out[place] = true;
  }
  for (const std::string& name : options.features) {
    const size_t place = sheet.place_of(name);
    if (left_out[place])
      throw ValueError("load_csv: {:?} is among the features, but is the target or ignored", name);
    choice.features.push_back({place, text[place]});
  }
  for (size_t place = 0; options.features.empty() && place < sheet.width(); ++place) {
    if (!left_out[place] && sheet.is_data(place)) choice.features.push_back({place, text[place]});
  }
  return choice;
}

CsvTable read_table(const Sheet& sheet, const CsvOptions& options) {
  auto [requests, target_request] = choose(sheet, options);
  const int64_t count = std::ssize(requests);
  if (target_request) requests.push_back(*target_request);
  Array features({sheet.rows.size(), count}, options.dtype);
  Array target({sheet.rows.size()}, DType::f64);
  const auto slot = [&](int64_t i) { return i < count ? features.select(1, i) : target; };

  const Array values = Array::like(target);
  std::vector<std::optional<Survey>> surveys(sheet.width());
  Reading reading{sheet, options, std::vector<bool>(sheet.rows.size())};
  for (int64_t i = 0; const Request& request : requests) {
    surveys[request.place].emplace(sheet, request.place, options, values.elements<double>());
    kernels::copy(slot(i++), values);
  }
  for (size_t place = 0; std::optional<Survey> & found : surveys) {
    if (++place; !found) found.emplace(sheet, place - 1, options, values.elements<double>());
    reading.has_points |= found->points && !found->words;
    reading.has_commas |= found->commas && !found->words;
  }
  if (!options.last_line) refuse_totals(sheet, surveys);

  CsvTable table;
  for (int64_t i = 0; i < std::ssize(requests); ++i) {
    const Request& request = requests[i];
    const Survey& found = *surveys[request.place];
    CsvColumn& meaning =
        i < count ? table.columns.features.emplace_back() : table.columns.target.emplace();
    meaning = request.like ? *request.like : CsvColumn{sheet.name(request.place)};
    if (found.is_settled && !request.as_text && meaning.classes.empty()) continue;
    kernels::copy(values, slot(i));
    read_column(reading, request, found, values.elements<double>(), meaning.classes);
    kernels::copy(slot(i), values);
  }

  // The rows that are kept move up.
  const bool classes = target_request && !table.columns.target->classes.empty();
  const int64_t bytes = count * size_of(options.dtype);
  int64_t kept = 0;
  for (int64_t row = 0; row < target.numel(); ++row) {
    if (reading.skipped[row]) continue;
    const double value = target_request ? target.data<double>()[row] : 0;
    target.data<double>()[kept] =
        classes && std::isnan(value) ? CrossEntropyOptions().ignore_index : value;
    std::memmove(features.bytes() + kept++ * bytes, features.bytes() + row * bytes, bytes);
    table.lines.push_back(sheet.rows[row].line);
  }
  if (kept == 0) sheet.refuse("every row has a gap, so skipping those leaves none");
  table.features = loaded(features.slice(0, 0, kept));
  if (target_request)
    table.target =
        loaded(kernels::cast(target.slice(0, 0, kept), classes ? DType::i64 : options.dtype));
  return table;
}

}  // namespace
}  // namespace detail::csv

CsvTable load_csv(const std::string& path, const CsvOptions& options) try {
  detail::csv::check_options(options);
  return detail::csv::read_table(detail::csv::Sheet(path, options), options);
} catch (const std::bad_alloc&) {
  throw MemoryError("load_csv: {:?}: there is not enough memory to read it", path);
}

}  // namespace spool
