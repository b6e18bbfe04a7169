// Summarises an ONNX file, checks its gradients, and writes its backward pass as a page.
#include <spool/onnx.h>
#include <spool/train.h>

#include <sstream>

using namespace spool;

namespace {

constexpr const char* summary = R"(Shows the inputs, outputs, ops and parameters of an ONNX file.

--check and --html run the model on made-up inputs: random floats, and ones for ids and masks.
Each free axis gets the size 2, unless there is a SHAPE for every input. A SHAPE is sizes with
commas between them, such as 1,3,64,64, or "scalar".)";

// A file may have anything in a name, so each is printed in quotes and with escapes.
void print_port(std::string_view role, const onnx::Port& port) {
  std::string axes;
  for (const onnx::Axis& axis : port.axes.value_or(std::vector<onnx::Axis>())) {
    if (!axes.empty()) axes += ", ";
    axes += axis.size >= 0      ? std::to_string(axis.size)
            : axis.name.empty() ? "?"
                                : fmt::format("{:?}", axis.name);
  }
  fmt::print("{:<12}{:?}: {} {}\n", role, port.name, port.dtype,
             port.axes ? "[" + axes + "]" : "of any shape");
}

void print_summary(const onnx::Model& model) {
  fmt::print("{:<12}{}\n", "opset", model.opset());
  for (const onnx::Port& port : model.inputs()) print_port("input", port);
  for (const onnx::Port& port : model.outputs()) print_port("output", port);
  fmt::print("{:<12}{} in {} tensors\n\n", "parameters", model.parameter_count(),
             model.parameters().size());
  for (const auto& [op, count] : model.op_counts()) fmt::print("{:>6}  {}\n", count, printable(op));
}

Shape read_shape(const std::string& text) {
  Shape shape;
  std::istringstream sizes(text == "scalar" ? "" : text + ",");
  for (std::string part; std::getline(sizes, part, ',');) {
    int64_t size = -1;
    const char* end = part.data() + part.size();
    if (std::from_chars(part.data(), end, size).ptr != end || size < 0)
      throw ValueError("{:?} is no shape. Write sizes with commas between them, as 2,1,3.", text);
    shape.push_back(size);
  }
  return shape;
}

Shape usual_shape(const onnx::Port& port) {
  if (!port.axes) throw ValueError("the input {:?} has any shape: give a SHAPE for it", port.name);
  Shape shape;
  for (const onnx::Axis& axis : *port.axes) shape.push_back(axis.size >= 0 ? axis.size : 2);
  return shape;
}

std::vector<Tensor> make_up_inputs(const onnx::Model& model,
                                   const std::vector<std::string>& shapes) {
  const std::vector<onnx::Port>& ports = model.inputs();
  if (!shapes.empty() && shapes.size() != ports.size())
    throw ValueError("the model takes {} shapes, not {}", ports.size(), shapes.size());
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Shape shape = shapes.empty() ? usual_shape(ports[i]) : read_shape(shapes[i]);
    const DType dtype = ports[i].dtype;
    inputs.push_back(is_floating(dtype) ? cast(randn(shape), dtype).set_requires_grad()
                                        : ones(shape, dtype));
    inputs.back().set_name(ports[i].name);
  }
  return inputs;
}

// One number that depends on every floating output. A plain sum would hide the errors of an op
// whose results add up to a constant, as softmax's do.
Tensor weighted_sum(const std::vector<Tensor>& outputs) {
  Tensor total = zeros({});
  for (const Tensor& y : outputs) {
    if (is_floating(y.dtype())) total = total + sum(y * randn_like(y));
  }
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  bool check = false;
  std::string html;
  uint64_t seed = 0;
  const std::vector<std::string> words =
      CommandLine(summary, "FILE [SHAPE]...")
          .flag("--check", check, "compare the gradients with finite differences")
          .option("--html", html, "write a page that steps through the backward pass")
          .option("--seed", seed, "for the inputs' values")
          .parse(argc, argv);
  if (words.empty()) throw ValueError("name an ONNX file; --help says more");
  manual_seed(seed);

  onnx::Model model = onnx::load(words[0]);
  model.eval();
  print_summary(model);
  if (!check && html.empty()) return EXIT_SUCCESS;

  const std::vector<Tensor> inputs = make_up_inputs(model, {words.begin() + 1, words.end()});
  const auto loss = [&] { return weighted_sum(model.run(inputs)); };
  if (!html.empty()) {
    // Made-up inputs may lie outside an op's domain, and the page shows the NaNs.
    const DebugMode debug(
        {.throw_on_nan = false, .on_warning = [](const std::string& /*text*/) {}});
    const Tensor y = loss().set_name("loss");
    if (!y.requires_grad()) throw ValueError("no output has a gradient, so there is no page");
    save_html(html, y);
    fmt::print("\nwrote {:?}\n", html);
  }
  if (check) {
    std::vector<Tensor> leaves = model.parameters();
    std::ranges::copy_if(inputs, std::back_inserter(leaves), &Tensor::requires_grad);
    const GradcheckReport report = gradcheck(loss, leaves, {.max_elements = 8, .seed = seed});
    fmt::print("\n{}\n", printable(report.to_string()));
    if (report.verdict == GradcheckReport::Verdict::failed) return EXIT_FAILURE;
  }
} catch (const std::exception& error) {
  return report_error(Error(printable(error.what())));
}
