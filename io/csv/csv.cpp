#include <spool/io/csv/csv.h>
#include <spool/io/csv/detail/column.h>
#include <spool/io/csv/detail/sheet.h>
#include <spool/io/csv/detail/totals.h>
#include <spool/io/detail/encoding.h>
#include <spool/ops/losses.h>

#include <algorithm>
#include <cmath>
#include <new>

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

/// Writes the values of the rows that are kept to every `step`th element.
template <class T>
void store(const std::vector<double>& values, const std::vector<bool>& skipped, T* out,
           size_t step) {
  for (size_t row = 0, kept = 0; row < values.size(); ++row) {
    if (!skipped[row]) out[step * kept++] = static_cast<T>(values[row]);
  }
}

Tensor as_tensor(std::span<const Column> columns, const std::vector<bool>& skipped,
                 const Shape& shape, DType dtype) {
  const Array array(shape, dtype);
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::vector<double>& values = columns[i].values;
    detail::dispatch(
        dtype, [&]<class T>() { store(values, skipped, array.data<T>() + i, columns.size()); });
  }
  return detail::loaded(array);
}

CsvTable read_table(const Sheet& sheet, const CsvOptions& options) {
  const Choice choice = choose(sheet, options);
  ColumnReader reader(sheet, options);
  std::vector<Column> features;
  features.reserve(choice.features.size());
  for (const Request& request : choice.features) features.push_back(reader.read(request));
  std::optional<Column> target;
  if (choice.target) target = reader.read(*choice.target);

  CsvTable table;
  for (size_t row = 0; row < sheet.rows().size(); ++row) {
    if (!reader.skipped()[row]) table.lines.push_back(sheet.rows()[row].line);
  }
  const size_t rows = table.lines.size();
  if (rows == 0) sheet.refuse("every row has a gap, so skipping those leaves none");

  table.features = as_tensor(features, reader.skipped(), {rows, features.size()}, options.dtype);
  for (Column& column : features) table.columns.features.push_back(std::move(column.meaning));
  if (target) {
    const bool classes = !target->meaning.classes.empty();
    for (double& value : target->values) {
      if (classes && std::isnan(value)) value = CrossEntropyOptions().ignore_index;
    }
    table.target =
        as_tensor({&*target, 1}, reader.skipped(), {rows}, classes ? DType::i64 : options.dtype);
    table.columns.target = std::move(target->meaning);
  }
  return table;
}

}  // namespace
}  // namespace detail::csv

CsvTable load_csv(const std::string& path, const CsvOptions& options) try {
  detail::csv::check_options(options);
  const detail::csv::Sheet sheet(path, options);
  if (!options.last_line) detail::csv::refuse_totals(sheet);
  return detail::csv::read_table(sheet, options);
} catch (const std::bad_alloc&) {
  throw MemoryError("load_csv: {:?}: there is not enough memory to read it", path);
}

}  // namespace spool
