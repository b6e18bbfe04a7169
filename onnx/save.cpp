#include <spool/autograd/guards.h>
#include <spool/core/random.h>
#include <spool/nn/detail/eval_mode.h>
#include <spool/onnx/detail/export/translation.h>
#include <spool/onnx/detail/wire/wire.h>
#include <spool/onnx/model.h>
#include <spool/onnx/save.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>

namespace spool::onnx {
namespace {

using namespace detail::exporting;
using State = std::vector<std::pair<std::string, Tensor>>;

std::vector<std::string> port_names(const std::vector<std::string>& given, std::string_view kind,
                                    size_t count) {
  if (!given.empty() && given.size() != count) {
    throw ValueError("onnx::save: {}_names has {} names for {} {}s", kind, given.size(), count,
                     kind);
  }
  std::vector<std::string> names = given;
  for (size_t i = names.size(); i < count; ++i)
    names.push_back(count == 1 ? std::string(kind) : fmt::format("{}_{}", kind, i));
  return names;
}

// -1 for a tensor that has no axis 0.
int64_t batch_size(const Tensor& x) {
  if (x.rank() == 0) return -1;
  return x.lod().empty() ? x.size(0) : x.lod().sequences(0);
}

AxisNames axis_names(const AxisNames& given, const Inputs& examples) {
  if (!given.empty() && given.size() != examples.size()) {
    throw ValueError("onnx::save: free_axes has {} lists for {} inputs", given.size(),
                     examples.size());
  }
  AxisNames names = given;
  names.resize(examples.size());
  for (size_t i = 0; i < examples.size(); ++i) {
    const Tensor& x = examples[i];
    if (!x.defined()) throw ValueError("onnx::save: example {} is undefined", i);
    if (std::ssize(names[i]) > x.rank()) {
      throw ShapeError("onnx::save: free_axes has {} names for input {}, whose shape is {}",
                       names[i].size(), i, x.shape());
    }
    names[i].resize(x.rank());
    if (given.empty() && x.rank() > 0 && batch_size(x) == batch_size(examples[0]))
      names[i][0] = "batch";
  }
  return names;
}

// Empty if they agree, within what another order of sums explains.
std::string disagreement(const Tensor& got, const Tensor& wanted) {
  if (got.shape() != wanted.shape())
    return fmt::format("has the shape {} and not {}", got.shape(), wanted.shape());
  if (wanted.numel() == 0) return {};
  const Tensor a = cast(to(got, Device()), DType::f64), b = cast(to(wanted, Device()), DType::f64);
  double slack = detail::is_16_bit(wanted.dtype()) ? 3e-2 : 1e-3;
  if (!is_floating(wanted.dtype())) slack = 0;
  const auto scale = max(where(isfinite(b), abs(b), 0)).item<double>();
  if (allclose(a, b, {.rtol = slack, .atol = slack * (scale + 1e-2), .equal_nan = true})) return {};
  return fmt::format("is off by {:.3g}", max(abs(a - b)).item<double>());
}

void compare(const detail::onnx::Graph& graph, const Trials& trials, const Inputs& examples) {
  Model model(graph);
  if (!examples.empty()) model.to(examples[0].device());
  for (const Trial& trial : trials.checks) {
    const Inputs wanted = with_offsets(trial.recording.results);
    std::string problem;
    try {
      Generator generator(trial_seed);
      const UseGenerator same_numbers(generator);
      const Inputs got = model.run(with_offsets(trial.recording.arguments, examples));
      if (got.size() != wanted.size()) problem = "has another count of outputs";
      for (size_t i = 0; i < got.size() && problem.empty(); ++i) {
        if (const std::string how = disagreement(got[i], wanted[i]); !how.empty())
          problem = fmt::format("has an output {:?} that {}", graph.outputs[i].name, how);
      }
    } catch (const std::exception& error) {
      problem = fmt::format("fails ({})", error.what());
    }
    if (problem.empty()) continue;
    require_same_ops(trials.recorded[0], trial);
    throw ValueError(
        "onnx::save: at {}, the graph {}. The function does something there that it did not do at "
        "the other sizes, or it does not give the same results twice.",
        trial.sizes, problem);
  }
}

void save_function(const std::filesystem::path& path, const ListFunction& f, const Inputs& examples,
                   const SaveOptions& options, State state) try {
  const NoGrad untracked;
  Naming naming{.inputs = port_names(options.input_names, "input", examples.size()),
                .outputs = {},
                .axes = axis_names(options.free_axes, examples),
                .examples = examples,
                .state = std::move(state)};
  const Trials trials = run_trials(f, examples, naming.axes);
  naming.outputs =
      port_names(options.output_names, "output", trials.recorded[0].recording.results.size());
  const detail::onnx::Graph graph = translate(trials.recorded, naming);
  compare(graph, trials, examples);
  detail::onnx::write_graph(path, graph);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("onnx::save");
}

}  // namespace

void save(const std::filesystem::path& path, nn::Layer& model, const Tensor& example,
          const SaveOptions& options) {
  const detail::EvalMode evaluating(model);
  State state;
  for (const auto& [name, tensor] : model.state_dict()) state.emplace_back(name, tensor);
  save_function(
      path, [&](Inputs x) { return std::vector{model(x[0])}; }, {example}, options,
      std::move(state));
}

void save(const std::filesystem::path& path, const Function& f, const Inputs& examples,
          const SaveOptions& options) {
  save_function(path, [&](Inputs x) { return std::vector{f(std::move(x))}; }, examples, options,
                {});
}

void save(const std::filesystem::path& path, const std::function<std::vector<Tensor>(Inputs)>& f,
          const Inputs& examples, const SaveOptions& options) {
  save_function(path, f, examples, options, {});
}

}  // namespace spool::onnx
