// Lists the registered ops, checks them, and steps through one on shapes of your choosing.
#include <spool/train.h>

#include <sstream>

using namespace spool;

namespace {

using Words = std::vector<std::string>;

constexpr const char* summary = R"(Explores the gradients of the registered ops.

  list                  each op with its gradient rule
  reference             the same as a Markdown page
  check [OP]...         checks ops to second order; all of them if none is named
  step OP [SHAPE]...    steps through one op's backward pass, as in: step mul 2,1,3 4,1
  console OP [SHAPE]... the same under the console

A SHAPE is sizes with commas between them, or "scalar".)";

Shape read_shape(const std::string& text) {
  Shape shape;
  std::istringstream sizes(text == "scalar" ? "" : text + ",");
  for (std::string part; std::getline(sizes, part, ',');) {
    int64_t size = -1;
    const char* end = part.data() + part.size();
    if (std::from_chars(part.data(), end, size).ptr != end || size < 0) {
      throw ValueError(
          "{:?} is no shape. Write sizes with commas between them, such as 2,1,3, or \"scalar\".",
          text);
    }
    shape.push_back(size);
  }
  return shape;
}

void list() {
  for (const OpEntry& entry : registered_ops()) fmt::print("{:<22}{}\n", entry.name, entry.rule);
}

void print_reference() {
  fmt::print(
      "# Op reference\n\nEvery Operator that can appear on the tape, with its gradient rule. `g` "
      "is the "
      "gradient of the\noutput `y`. A function that is not here, such as `var` or `einsum`, is "
      "composed "
      "of these; the\nheaders in `ops/` describe each function. `gradient_lab reference` writes "
      "this page "
      "from the\nregistry.\n\n| Operator | Gradient | A sample's inputs |\n| --- | --- | --- |\n");
  for (const OpEntry& entry : registered_ops()) {
    std::string shapes;
    for (const Shape& shape : entry.samples[0].shapes) shapes += fmt::format(" `{}`", shape);
    fmt::print("| {} | `{}` |{} |\n", entry.name, entry.rule, shapes);
  }
}

bool check(const OpEntry& entry) {
  for (const Sample& sample : entry.samples) {
    const GradcheckReport report =
        gradcheck(sample.call, sample.draw(), {.order = 2, .max_elements = 24});
    if (report.verdict != GradcheckReport::Verdict::failed) continue;
    fmt::print("{:<22}{}\n", entry.name, report);
    return false;
  }
  fmt::print("{:<22}right to second order on {} samples\n", entry.name, entry.samples.size());
  return true;
}

bool check(Words names) {
  if (names.empty()) {
    for (const OpEntry& entry : registered_ops()) names.push_back(entry.name);
  }
  bool all_right = true;
  for (const std::string& name : names) {
    try {
      all_right &= check(get_op(name));
    } catch (const ValueError& mistyped) {
      all_right = report_error(mistyped) == EXIT_SUCCESS;
    }
  }
  return all_right;
}

// The op's first sample that takes as many inputs, on the given shapes.
Sample choose_sample(const OpEntry& entry, const Words& shapes) {
  for (Sample sample : entry.samples) {
    if (!shapes.empty() && shapes.size() != sample.shapes.size()) continue;
    std::ranges::transform(shapes, sample.shapes.begin(), read_shape);
    return sample;
  }
  throw ValueError("{} takes {} shapes, not {}", entry.name, entry.samples[0].shapes.size(),
                   shapes.size());
}

void step(const OpEntry& entry, const Words& shapes, bool console, const std::string& html,
          const std::string& dot) {
  const Sample sample = choose_sample(entry, shapes);
  const std::vector<Tensor> inputs = sample.draw(DType::f32);
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i].set_name(std::string(1, static_cast<char>('a' + i)));

  const DebugMode debug(
      {.on_warning = [](const std::string& /*the shapes are chosen on purpose*/) {}});
  const Tensor y = sample.call(inputs).set_name("y");
  const BackwardOptions options = {.seed = round(rand_like(y) * 8 + 1)};
  if (!html.empty()) save_html(html, y, options);
  if (!dot.empty()) save_dot(dot, y);
  if (console) return debug_backward(y, options);

  for (const Tensor& input : inputs) fmt::print("{}\n", input);
  fmt::print("{}\n\nThe gradient of y:\n{}\n", y, options.seed);
  Stepper stepper(y, options);
  while (const std::optional<Step> taken = stepper.next()) {
    fmt::print("\n{}\n", describe(*taken));
    for (const Tensor& leaf : taken->finished)
      fmt::print("The gradient of {}:\n{}\n", leaf.name(), leaf.grad());
    fmt::print("{}\n", gradcheck(*taken));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::string html;
  std::string dot;
  uint64_t seed = 0;
  const Words words = CommandLine(summary, "COMMAND [OP] [SHAPE]...")
                          .option("--html", html, "with step, also write the pass as a page")
                          .option("--dot", dot, "with step, also write the graph for Graphviz")
                          .option("--seed", seed, "for the inputs' values")
                          .parse(argc, argv);
  manual_seed(seed);

  const std::string command = words.empty() ? "list" : words[0];
  if (command == "list") {
    list();
  } else if (command == "reference") {
    print_reference();
  } else if (command == "check") {
    return check(Words(words.begin() + 1, words.end())) ? EXIT_SUCCESS : EXIT_FAILURE;
  } else if (command == "step" || command == "console") {
    if (words.size() < 2)
      throw ValueError("{} needs an op, as in: {} mul 2,1,3 4,1", command, command);
    step(get_op(words[1]), {words.begin() + 2, words.end()}, command == "console", html, dot);
  } else {
    throw ValueError(
        "there is no command {:?}. There are list, reference, check, step and console.", command);
  }
} catch (const std::exception& error) {
  return report_error(error);
}
