// Tunes a published encoder to label texts, from a CSV file of examples.
#include <spool/models.h>
#include <spool/train.h>

#include <numeric>

using namespace spool;

namespace {

struct Examples {
  std::vector<std::string> texts_at(const Tensor& rows) const {
    std::vector<std::string> some;
    for (const int64_t number : numbers[rows].to_vector<int64_t>()) some.push_back(texts[number]);
    return some;
  }

  std::vector<std::string> texts, labels;  // each one once
  Tensor numbers, classes;                 // each row's, among those
};

// By default the text is in the column that has the most of it, and the label is in "label", or
// else in the only other column.
Examples read_examples(const std::string& path, std::string text, std::string label) {
  CsvOptions options = {.missing = CsvGap::nan, .missing_words = {}, .dtype = DType::f64};
  if (text.empty() || label.empty()) {
    std::vector<CsvColumn> columns = load_csv(path, options).columns.features;
    const auto bytes = [](const CsvColumn& column) {
      return std::transform_reduce(column.classes.begin(), column.classes.end(), size_t{0},
                                   std::plus(), std::ranges::size);
    };
    if (text.empty()) text = std::ranges::max(columns, {}, bytes).name;
    std::erase_if(columns, [&](const CsvColumn& column) { return column.name == text; });
    if (label.empty()) label = columns.size() == 1 ? columns[0].name : "label";
  }
  options.target = label;
  options.features = {text};
  options.text = {text, label};
  const CsvTable table = load_csv(path, options);
  const Tensor numbers = flatten(table.features), is_whole = (numbers >= 0) & (table.target >= 0);
  Examples all = {table.columns.features[0].classes,
                  table.columns.target.value_or(CsvColumn()).classes,
                  cast(numbers[is_whole], DType::i64), table.target[is_whole]};
  fmt::print("{} texts in {:?}, with {} labels in {:?}; {} rows lack one, and are left out\n",
             all.numbers.numel(), text, all.labels.size(), label,
             numbers.numel() - all.numbers.numel());
  if (all.labels.size() < 2 || all.texts.size() < 5 || all.labels.size() >= all.texts.size())
    throw FileError(
        "{:?} needs five texts, and two labels that repeat. --text and --label name the columns.",
        path);
  return all;
}

}  // namespace

int main(int argc, char** argv) try {
  std::string folder, data, text, label;
  std::string saved = "classifier";
  int epochs = 3;
  int batch_size = 16;
  double rate = 1e-4;
  Run run(
      argc, argv,
      CommandLine("Tunes a text classifier on your examples, and then labels the given texts.",
                  "[TEXT]...")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .option("--data", data, "a CSV file with a header, and a text and a label in each row")
          .option("--text", text, "the texts' column; by default the one with the most text")
          .option("--label", label, "the labels' column; by default the other one, or \"label\"")
          .option("--epochs", epochs, "passes over the texts")
          .option("--batch", batch_size, "texts in a step", 1)
          .option("--lr", rate, "the highest learning rate")
          .option("--save", saved, "the folder for the tuned model"));
  if (data.empty()) throw ValueError("--data is needed: a CSV file of texts and labels");

  const Examples all = read_examples(data, text, label);
  // A fifth of the texts is held out, up to 1000. One that repeats is on one side only.
  const int64_t count = std::ssize(all.texts);
  const Tensor is_held = randperm(count)[all.numbers] < std::min<int64_t>(count / 5, 1000);
  const Tensor rows = arange(is_held.numel()), held = rows[is_held];

  auto model = models::load_text_classifier(folder, all.labels);
  optim::AdamW adam(model.parameters(), {.lr = rate});
  nn::DataLoader loader({rows[!is_held]}, {.batch_size = batch_size, .shuffle = true});
  model.train();
  run.resume(model, adam, loader, epochs);
  adam.set_schedule(optim::one_cycle(run.last_step() + 1, {.pct_start = 0.1}));
  while (!run.done()) {
    for (const auto& [batch] : loader) {
      adam.zero_grad();
      const Tensor loss = cross_entropy(model.logits(all.texts_at(batch)), all.classes[batch]);
      loss.backward();
      optim::clip_gradients(model.parameters(), 1);
      adam.step();
      run.record(loss);
      if (run.done()) break;
    }
  }
  model.eval();
  model.save(saved);

  const NoGrad no_grad;
  const Tensor is_right = equal(argmax(model.logits(all.texts_at(held)), 1), all.classes[held]);
  fmt::print("held-out accuracy {:.1f}% on {} texts\nsaved the model in {:?}\n",
             100 * mean(cast(is_right, DType::f32)).item<double>(), held.numel(), saved);
  for (const std::string& asked : run.arguments()) {
    const Tensor odds = softmax(model.logits(std::span(&asked, 1))[0], 0);
    fmt::print("{:?} is {:?} ({:.0f}%)\n", asked, all.labels[argmax(odds).item<size_t>()],
               100 * max(odds).item<double>());
  }
} catch (const std::exception& error) {
  return report_error(error);
}
