// Trains a classifier or a regressor on your own CSV file, and predicts for new rows.
#include <spool/train.h>

#include <cmath>
#include <set>
#include <sstream>

using namespace spool;

namespace {

// load_csv's options on the command line, so that its messages can be followed.
class CsvFlags {
 public:
  CommandLine add_to(CommandLine line) {
    return line.option("--target", target_, "the column to predict; the last if not given")
        .option("--features", features_, "the columns to learn from, as a,b,c; else all")
        .option("--ignore", ignore_, "columns to leave out")
        .option("--text", text_, "columns to read as labels")
        .option("--missing-words", missing_words_, "more words that stand for an empty cell")
        .option("--separator", separator_, "the character between cells")
        .option("--decimal", decimal_, "the decimal mark, . or ,")
        .option("--header-line", header_line_, "0 for no header, -1 to find it", -1)
        .option("--names", names_, "the columns' names, in place of the header's")
        .option("--skip-lines", skip_lines_, "lines of the training file to leave out")
        .option("--last-line", last_line_, "unless 0, where the training file's table ends");
  }

  // For the training file, which may have gaps.
  CsvOptions options() const {
    CsvOptions options = format();
    options.target = target_;
    options.features = split(features_);
    options.ignore = split(ignore_);
    options.text = split(text_);
    options.names = split(names_);
    if (header_line_ >= 0) options.header_line = header_line_;
    if (last_line_ > 0) options.last_line = last_line_;
    for (const std::string& line : split(skip_lines_)) {
      if (line.size() > 18 || line.find_first_not_of("0123456789") != std::string::npos)
        throw ValueError("--skip-lines takes line numbers, not {:?}", line);
      options.skip_lines.push_back(std::stoll(line));
    }
    return options;
  }

  // For new rows, which may also have labels that training has not seen.
  CsvOptions options_like(const CsvColumns& columns) const {
    CsvOptions options = format();
    options.like = columns;
    options.unseen = CsvGap::nan;
    options.last_line = INT64_MAX;  // a row of totals does no harm here
    if (header_line_ == 0) {
      options.header_line = 0;
      options.names = split(names_);
    }
    return options;
  }

 private:
  static std::vector<std::string> split(const std::string& list) {
    std::vector<std::string> items;
    std::istringstream stream(list);
    for (std::string item; std::getline(stream, item, ',');) {
      if (!item.empty()) items.push_back(item);
    }
    return items;
  }

  static std::optional<char> character(std::string_view flag, const std::string& text) {
    if (text.size() > 1) throw ValueError("{} takes one character, not {:?}", flag, text);
    return text.empty() ? std::nullopt : std::optional(text[0]);
  }

  CsvOptions format() const {
    CsvOptions options{.missing = CsvGap::nan,
                       .dtype = DType::f64,
                       .separator = character("--separator", separator_),
                       .decimal = character("--decimal", decimal_)};
    for (const std::string& word : split(missing_words_)) options.missing_words.push_back(word);
    return options;
  }

  std::string target_, features_, ignore_, text_, missing_words_, names_, skip_lines_;
  std::string separator_, decimal_;
  int64_t header_line_ = -1, last_line_ = 0;
};

int64_t count_true(const Tensor& flags) { return sum(flags).item<int64_t>(); }

/// The mean and the standard deviation of the numbers that are there.
struct Scale {
  explicit Scale(const Tensor& x) {
    const Tensor known = isfinite(x);
    const int64_t count = std::max<int64_t>(count_true(known), 1);
    center = (sum(where(known, x, 0)) / count).item<double>();
    spread = sqrt(sum(where(known, pow(x - center, 2), 0)) / count).item<double>();
    if (spread <= 1e-12 * std::abs(center)) spread = 1;
  }

  /// A gap becomes the mean.
  Tensor standardise(const Tensor& x) const {
    return cast(where(isfinite(x), (x - center) / spread, 0), DType::f32);
  }

  double center, spread;
};

/// Turns a table's columns into a network's inputs, by what the training rows alone show.
class Encoder {
 public:
  Encoder(const CsvTable& table, const Tensor& training_rows) {
    const int64_t most_labels = std::min<int64_t>(1000, training_rows.numel() / 2);
    for (int64_t i = 0; i < table.features.size(1); ++i) {
      const CsvColumn& column = table.columns.features[i];
      if (std::ssize(column.classes) > most_labels) {
        fmt::print("leaving out {:?}: its {} labels are too many to learn from\n", column.name,
                   column.classes.size());
        continue;
      }
      columns.features.push_back(column);
      places.push_back(i);
      scales_.emplace_back(table.features[{training_rows, i}]);
    }
    if (places.empty()) throw ValueError("there is no column to learn from");
  }

  /// Takes the columns that are in use. Labels become one-hot, and all zeros at a gap.
  Tensor operator()(const Tensor& features) const {
    std::vector<Tensor> parts;
    for (int64_t i = 0; i < features.size(1); ++i) {
      const Tensor x = slice(features, 1, i, i + 1);
      const int64_t labels = std::ssize(columns.features[i].classes);
      parts.push_back(labels == 0 ? scales_[i].standardise(x)
                                  : cast(equal(x, arange(labels)), DType::f32));
    }
    return concat(parts, 1);
  }

  CsvColumns columns;
  std::vector<int64_t> places;  ///< of those columns in the table

 private:
  std::vector<Scale> scales_;
};

/// The target in float64, with NaN for a gap.
struct Target {
  CsvColumn column;
  Tensor values;
};

/// Takes the last column where no target was chosen. A few whole numbers count as classes.
Target take_target(CsvTable& table, size_t most_classes) {
  Target target;
  if (table.columns.target) {
    target = {*table.columns.target, cast(table.target, DType::f64)};
    if (!target.column.classes.empty())
      target.values = where(target.values < 0, NAN, target.values);
  } else {
    const int64_t last = table.features.size(1) - 1;
    if (last < 1) throw ValueError("the table needs a column to predict, and one to learn from");
    target = {table.columns.features.back(), select(table.features, 1, last)};
    table.columns.features.pop_back();
    table.features = slice(table.features, 1, 0, last);
  }
  if (!target.column.classes.empty()) return target;

  std::vector<double> values = target.values.to_vector<double>();
  std::set<double> distinct;
  for (const double value : values) {
    if (std::isfinite(value)) distinct.insert(value);
    if (distinct.size() > most_classes || value - std::floor(value) > 0) return target;
  }
  for (const double value : distinct) target.column.classes.push_back(fmt::format("{}", value));
  for (double& value : values) {
    if (std::isfinite(value))
      value = static_cast<double>(std::distance(distinct.begin(), distinct.find(value)));
  }
  target.values = from_vector(values);
  return target;
}

void mention_gaps(const std::string& path, const Tensor& features) {
  if (const int64_t gaps = count_true(!isfinite(features)); gaps > 0) {
    fmt::print(
        "{:?}: cells that are missing, infinite or an unseen label: {}. They count as the "
        "mean, or as no label\n",
        path, gaps);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::string data;
  std::string predict;
  int epochs = 0;
  double held_out = 0.2;
  size_t most_classes = 10;
  CsvFlags flags;
  Run run(
      argc, argv,
      flags.add_to(
          CommandLine("Learns to predict one column of a CSV file from the others.")
              .option("--data", data, "the CSV file to learn from")
              .option("--predict", predict, "a CSV file of new rows to predict for")
              .option("--epochs", epochs, "passes over the rows; 0 chooses by their count")
              .option("--held-out", held_out, "the share of the rows that is kept for the test")
              .option("--classes", most_classes, "a target of so few whole numbers is classes")));
  if (data.empty()) {
    throw ValueError(
        "give a CSV file to learn from:\n"
        "  tabular --data FILE.csv --target COLUMN [--predict NEW.csv]");
  }
  if (held_out <= 0 || held_out >= 1) throw ValueError("--held-out must lie between 0 and 1");

  CsvTable table = load_csv(data, flags.options());
  const Target target = take_target(table, most_classes);
  const std::vector<std::string>& classes = target.column.classes;
  const bool classify = !classes.empty();

  std::vector<int64_t> usable;
  const std::vector<double> answers = target.values.to_vector<double>();
  for (const int64_t row : randperm(std::ssize(answers)).to_vector<int64_t>()) {
    if (std::isfinite(answers[row])) usable.push_back(row);
  }
  const int64_t count = std::ssize(usable);
  if (count < 5) throw ValueError("{:?} has {} rows with a target; training needs 5", data, count);
  const int64_t tests = std::clamp<int64_t>(std::llround(held_out * count), 1, count - 1);
  const Tensor test = slice(from_vector(usable), 0, 0, tests);
  const Tensor train = slice(from_vector(usable), 0, tests, count);
  fmt::print("predicting {:?}, {}: {} rows to train on, {} held out, {} without a target\n",
             target.column.name,
             classify ? fmt::format("one of {} classes", classes.size()) : "a number",
             train.numel(), tests, std::ssize(answers) - count);

  const Encoder encode(table, train);
  const Tensor features = index_select(table.features, 1, from_vector(encode.places));
  mention_gaps(data, features);
  // Read before training, so that a fault in it shows at once.
  const CsvTable fresh =
      predict.empty() ? CsvTable() : load_csv(predict, flags.options_like(encode.columns));

  const Tensor known = target.values[train];
  const Scale scale(known);
  const Tensor inputs = encode(features[train]);
  const Tensor outputs =
      classify ? cast(known, DType::i64) : expand_dims(scale.standardise(known), 1);
  nn::DataLoader loader({inputs, outputs}, {.batch_size = 64, .shuffle = true});
  if (epochs == 0) epochs = static_cast<int>(std::clamp<int64_t>(3000 / loader.size(), 5, 150));

  nn::Sequential net(nn::Linear(inputs.size(1), 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(),
                     nn::Linear(64, classify ? std::ssize(classes) : 1));
  optim::AdamW adam(net.parameters(), {.lr = 3e-3, .weight_decay = 0.1});
  adam.set_schedule(optim::cosine_decay(epochs * loader.size()));

  // A checkpoint of other data might have trained on the rows that are held out now.
  const auto fingerprint =
      sum(abs(cast(inputs, DType::f64) + expand_dims(known, 1))).item<double>();
  double saved_fingerprint = fingerprint;
  run.checkpoint().add("data", saved_fingerprint);
  run.resume(net, adam, loader, epochs);
  if (std::abs(saved_fingerprint - fingerprint) > 1e-12 * fingerprint)
    throw ValueError("the checkpoint is of a run on other rows or columns");
  const auto step = run.compile([&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    const Tensor loss = classify ? cross_entropy(net(x), y) : mse_loss(net(x), y);
    loss.backward();
    adam.step();
    return loss;
  });
  while (!run.done()) {
    for (const auto& [x, y] : loader) {
      run.record(step(x, y));
      if (run.done()) break;
    }
  }

  const NoGrad no_grad;
  const auto guess = [&](const Tensor& rows) {
    const Tensor y = net(encode(rows));
    return classify ? argmax(y, 1)
                    : cast(select(y, 1, 0), DType::f64) * scale.spread + scale.center;
  };
  if (!predict.empty()) {
    mention_gaps(predict, fresh.features);
    const std::vector<double> guesses = guess(fresh.features).to_vector<double>();
    for (size_t row = 0; row < guesses.size(); ++row) {
      fmt::print("line {}: {}\n", fresh.lines[row],
                 classify ? fmt::format("{:?}", classes[static_cast<size_t>(guesses[row])])
                          : fmt::format("{:.7g}", guesses[row]));
    }
  }

  const Tensor truth = target.values[test];
  const Tensor guesses = guess(features[test]);
  if (classify) {
    const Tensor commonest = argmax(sum(one_hot(outputs, std::ssize(classes)), 0), 0);
    const auto percent = [&](const Tensor& y) {
      return 100.0 * count_true(equal(y, truth)) / tests;
    };
    fmt::print("test accuracy {:.1f}% (always the commonest class: {:.1f}%)\n", percent(guesses),
               percent(commonest));
  } else {
    const auto rmse = [&](Operand y) { return sqrt(mean(pow(truth - y, 2))).item<double>(); };
    fmt::print("test RMSE {:.4g} (always the mean: {:.4g})\n", rmse(guesses), rmse(scale.center));
  }
} catch (const std::exception& error) {
  return report_error(error);
}
