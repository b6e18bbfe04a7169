#include <spool/core/kernels/fast_paths/rows.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/io/csv/csv.h>
#include <spool/io/csv/detail/column.h>
#include <spool/io/detail/encoding.h>
#include <spool/ops/ops.h>

#include <algorithm>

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

// The features, and the target.
std::pair<std::vector<Request>, std::optional<Request>> choose(const Sheet& sheet,
                                                               const CsvOptions& options) {
  std::vector<Request> features;
  std::optional<Request> target;
  if (const auto& like = options.like) {
    for (const CsvColumn& column : like->features)
      features.push_back({sheet.place_of(column.name), false, &column});
    const auto place = like->target ? sheet.find(like->target->name) : std::nullopt;
    if (place && sheet.first_filled(*place)) target = {*place, false, &*like->target};
    return {features, target};
  }

  std::vector<bool> text(sheet.width());
  std::vector<bool> left_out(sheet.width());
  const auto request = [&](size_t place) { return Request{place, text[place]}; };
  for (const std::string& name : options.text) text[sheet.place_of(name)] = true;
  for (const std::string& name : options.ignore) left_out[sheet.place_of(name)] = true;
  if (!options.target.empty()) target = request(sheet.place_of(options.target));
  if (target) left_out[target->place] = true;
  for (const std::string& name : options.features) {
    if (left_out[features.emplace_back(request(sheet.place_of(name))).place])
      throw ValueError("load_csv: {:?} is among the features, but is the target or ignored", name);
  }
  for (size_t place = 0; options.features.empty() && place < sheet.width(); ++place) {
    if (!left_out[place] && sheet.is_data(place)) features.push_back(request(place));
  }
  return {features, target};
}

CsvTable read_table(const Sheet& sheet, const CsvOptions& options) {
  auto [requests, wanted_target] = choose(sheet, options);
  const int64_t count = std::ssize(requests);
  if (wanted_target) requests.push_back(*wanted_target);
  const Array features({sheet.rows.size(), count}, options.dtype);
  const Array target({wanted_target ? sheet.rows.size() : 0}, options.dtype);
  const auto slot = [&](int64_t i) { return i < count ? features.select(1, i) : target; };
  const Array values = Array({sheet.rows.size()}, DType::f64).reached(detail::Access::expose);

  std::vector<std::optional<Survey>> surveys(sheet.width());
  Reading reading{sheet, options, std::vector<bool>(sheet.rows.size())};
  for (int64_t i = 0; const Request& request : requests) {
    surveys[request.place].emplace(sheet, request.place, options, values.elements<double>());
    kernels::copy(slot(i++), values);
  }
  for (size_t place = 0; place < sheet.width(); ++place) {
    std::optional<Survey>& found = surveys[place];
    if (!found) found.emplace(sheet, place, options, values.elements<double>()).labels = {};
    reading.has_points |= found->points && !found->words;
    reading.has_commas |= found->commas && !found->words;
  }
  if (!options.last_line) refuse_totals(sheet, surveys);

  CsvTable table;
  for (int64_t i = 0; i < std::ssize(requests); ++i) {
    const auto& [place, as_text, like] = requests[i];
    CsvColumn meaning = like ? *like : CsvColumn{sheet.name(place)};
    if (!surveys[place]->is_settled || as_text || !meaning.classes.empty()) {
      kernels::copy(values, slot(i));
      read_column(reading, requests[i], *surveys[place], values.elements<double>(),
                  meaning.classes);
      kernels::copy(slot(i), values);
    }
    (i < count ? table.columns.features.emplace_back() : table.columns.target.emplace()) =
        std::move(meaning);
  }

  std::vector<int64_t> kept;
  for (size_t row = 0; row < sheet.rows.size(); ++row) {
    if (!reading.skipped[row]) kept.push_back(row);
  }
  if (kept.empty()) sheet.refuse("every row has a gap, so skipping those leaves none");
  const auto keep = [&](const Array& all) {
    return loaded(std::ssize(kept) == all.size(0) ? all : kernels::pick_rows(all, kept, 0));
  };
  table.features = keep(features);
  if (wanted_target) table.target = keep(target);
  if (wanted_target && !table.columns.target->classes.empty())
    table.target = cast(
        where(isnan(table.target), CrossEntropyOptions().ignore_index, table.target), DType::i64);
  for (int64_t& row : kept) row = sheet.rows[row].line;
  table.lines = std::move(kept);
  return table;
}

}  // namespace
}  // namespace detail::csv

bool CsvColumn::operator==(const CsvColumn&) const = default;
bool CsvColumns::operator==(const CsvColumns&) const = default;

CsvTable load_csv(const std::string& path) { return load_csv(path, {}); }

CsvTable load_csv(const std::string& path, const CsvOptions& options) try {
  detail::csv::check_options(options);
  return detail::csv::read_table(detail::csv::Sheet(path, options), options);
} catch (const std::bad_alloc&) {
  throw MemoryError("load_csv: {:?}: there is not enough memory to read it", path);
}

}  // namespace spool
