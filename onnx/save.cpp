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
#include <spool/ops/random/random.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>

#include <algorithm>

namespace spool::onnx {
namespace {

using namespace detail::exporting;
using State = std::vector<std::pair<std::string, Tensor>>;

// That a call may make, for the sake of comparing its results.
constexpr double most_elements = 1 << 24;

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

// Says how the graph's results differ from f's. Empty if they do not, or if f has no finite ones.
std::string compare(Model& model, const ListFunction& f, const Inputs& arguments,
                    const Inputs& examples, bool must_run) {
  const auto seeded = [](auto call) {
    Generator generator(trial_seed);
    const UseGenerator same_numbers(generator);
    return call();
  };
  Inputs copies, wanted;
  for (const Tensor& x : arguments) copies.push_back(clone(x));
  try {
    wanted = with_offsets(seeded([&] { return f(copies); }));
  } catch (const std::exception&) {
    if (must_run) throw;
    return {};
  }
  const auto is_finite = [](const Tensor& y) { return all(isfinite(y)).item<bool>(); };
  if (!must_run && !std::ranges::all_of(wanted, is_finite)) return {};
  try {
    const Inputs got = seeded([&] { return model.run(with_offsets(arguments, examples)); });
    if (got.size() != wanted.size()) return "has another count of outputs";
    for (size_t i = 0; i < got.size(); ++i) {
      if (const std::string how = disagreement(got[i], wanted[i]); !how.empty())
        return fmt::format("has an output {:?} that {}", model.outputs()[i].name, how);
    }
    return {};
  } catch (const std::exception& error) {
    return fmt::format("fails ({})", error.what());
  }
}

// An example that is all zeros or all positive would hide most mistakes.
Inputs with_other_values(Inputs arguments, bool with_signs) {
  Generator generator(trial_seed + 1);
  const UseGenerator own_numbers(generator);
  for (Tensor& x : arguments) {
    if (is_floating(x.dtype()))
      x = with_signs ? x * sign(randn_like(x)) + randn_like(x) : x + rand_like(x) / 2;
  }
  return arguments;
}

// Compares at each doubt. One that is too large counts as settled if a smaller one ran its ops.
void settle_doubts(const detail::onnx::Graph& graph, const ListFunction& f, Trials& trials,
                   const Inputs& examples) {
  Model model(graph);
  if (!examples.empty()) model.to(examples[0].device());
  const double most = std::max(most_elements, 16 * trials.doubts[0].elements);
  std::vector<Doubt> doubts = trials.doubts;
  std::ranges::stable_sort(doubts.begin() + 1, doubts.end(), {}, &Doubt::elements);
  std::set<std::string> settled = {""};
  for (const auto& [sizes, elements, ops] : doubts) {
    const bool is_first = &sizes == &doubts[0].sizes;
    const bool is_far =
        std::ranges::any_of(sizes, [](int64_t s) { return s > Trials::every_size_up_to; });
    if (settled.contains(ops) && !is_first && (elements > most || (is_far && !ops.empty())))
      continue;
    if (elements > most) trials.require_same_ops(sizes);
    const Inputs given = trials.examples.at(sizes);
    std::string text = compare(model, f, given, examples, is_first);
    if (text.empty())
      text = compare(model, f, with_other_values(given, !ops.empty()), examples, false);
    settled.insert(ops);
    if (text.empty()) continue;
    trials.require_same_ops(sizes);
    throw ValueError(
        "onnx::save: at {}, the graph {}. The function does not give the same results twice.",
        trials.examples.describe(sizes), text);
  }
}

// Sizes whose recordings change the graph stay among those that it is made from, and then all the
// others are tried again.
detail::onnx::Graph graph_for_all_sizes(Trials& trials, const Naming& naming) {
  detail::onnx::Graph graph = translate(trials.recorded, naming);
  if (trials.examples.axes().empty()) return graph;
  try {  // The far ones are large, and mostly say nothing new.
    const std::span near(trials.recorded.data(), trials.near);
    if (meaning_of(translate(near, naming)) == meaning_of(graph))
      trials.recorded.resize(trials.near);
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): so they do
  }
  for (int part = 0, unchanged = 0; unchanged < Trials::parts; part = (part + 1) % Trials::parts) {
    const size_t before = trials.recorded.size();
    trials.sweep(part);
    ++unchanged;
    if (trials.recorded.size() == before) continue;
    detail::onnx::Graph other = translate(trials.recorded, naming);
    if (meaning_of(other) == meaning_of(graph)) {
      trials.recorded.resize(before);
    } else {
      graph = std::move(other);
      unchanged = 1;
    }
  }
  return graph;
}

void save_function(const std::filesystem::path& path, const ListFunction& f, const Inputs& examples,
                   const SaveOptions& options, State state) try {
  if (auto* outer = detail::interceptor()) outer->reach_all();
  const detail::Interception none(nullptr);
  const NoGrad untracked;
  Naming naming{.inputs = port_names(options.input_names, "input", examples.size()),
                .outputs = {},
                .axes = axis_names(options.free_axes, examples),
                .examples = examples,
                .state = std::move(state)};
  Trials trials(f, examples, naming.axes, options.largest_size);
  naming.outputs = port_names(options.output_names, "output",
                              trials.recorded[0].recording.steps.back().inputs.size());
  const detail::onnx::Graph graph = graph_for_all_sizes(trials, naming);
  settle_doubts(graph, f, trials, examples);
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
