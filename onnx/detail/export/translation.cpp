#include <spool/onnx/detail/export/forms.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

namespace spool::detail::exporting {
namespace {

// The steps that a result needs. Every draw counts, since it moves the stream on for the next.
std::vector<bool> find_needed_steps(const Recording& recording) {
  std::vector<bool> needed(recording.steps.size());
  needed.back() = true;
  for (size_t i = needed.size(); i-- > 0;) {
    if (is_draw(recording.steps[i].settings.op)) needed[i] = true;
    if (!needed[i]) continue;
    for (const size_t input : recording.steps[i].inputs) {
      if (const int maker = recording.values[input].step; maker >= 0) needed[maker] = true;
    }
  }
  return needed;
}

bool shares_offsets(const Inputs& examples, size_t i) {
  return i < examples.size() && first_with_lod_of(examples, i) != i;
}

}  // namespace

Call::Call(std::span<const Trial> trials, const Naming& naming)
    : trials_(trials), naming_(naming), terms_(trials[0].recording.values.size()) {
  for (const std::string& name : naming.outputs) builder_.reserve(name);
}

onnx::Axis Call::describe_axis(const std::vector<Scalar>& sizes) const {
  if (!varies(sizes) && !open_sizes_.contains(samples_of(sizes)))
    return {.size = sizes[0].to<int64_t>()};
  const auto named = free_axes_.find(samples_of(sizes));
  return named == free_axes_.end() ? onnx::Axis{} : onnx::Axis{.name = named->second};
}

onnx::Port Call::describe(std::string name, size_t index) const {
  std::vector<onnx::Axis> axes(value(index).shape.rank());
  for (int i = 0; onnx::Axis & axis : axes) axis = describe_axis(sizes(index, i++));
  return {std::move(name), value(index).dtype, std::move(axes)};
}

onnx::Port Call::describe_offsets(const std::string& name, size_t index, int level) const {
  const onnx::Axis axis = describe_axis(across(
      [&](const Recording& each) { return Scalar(each.values[index].lod.sequences(level) + 1); }));
  const std::string suffix = value(index).lod.levels() == 1 ? "" : fmt::format("_{}", level);
  return {name + "_offsets" + suffix, DType::i64, std::vector{axis}};
}

std::vector<onnx::Port> Call::take_inputs() {
  std::vector<onnx::Port> ports;
  const auto take = [&](onnx::Port port) {
    builder_.reserve(port.name);
    ports.push_back(std::move(port));
    return Term{&builder_, ports.back().name, ports.back().dtype};
  };
  for (size_t i = 0; i < naming_.inputs.size(); ++i) {
    const std::string& name = naming_.inputs[i];
    const int levels = value(i).lod.levels();
    for (int axis = 0; axis < value(i).shape.rank(); ++axis) {
      std::vector<Scalar> samples = sizes(i, axis);
      if (axis == 0 && levels > 0) {
        free_axes_.emplace(samples_of(samples), name + "_rows");
        samples =
            across([&](const Recording& each) { return Scalar(each.values[i].lod.sequences(0)); });
      }
      if (!naming_.axes[i][axis].empty())
        free_axes_.emplace(samples_of(samples), naming_.axes[i][axis]);
    }
    terms_[i] = take(describe(name, i));
    if (!shares_offsets(naming_.examples, i)) {
      for (int level = 0; level < levels; ++level)
        learn_offsets(level_of(i, level), take(describe_offsets(name, i, level)));
    }
    learn_sizes(i);
  }
  return ports;
}

void Call::take_step() {
  if (!step().obstacle.empty()) refuse(step().obstacle);
  // Nodes are named after the module whose parameter they use, or else after the op.
  builder_.set_prefix(std::string(op()));
  for (const size_t input : step().inputs) {
    const std::string name = term(input).name;
    const size_t dot = name.rfind('.');
    if (value(input).constant.defined() && dot != std::string::npos)
      builder_.set_prefix(name.substr(0, dot));
    learn_sizes(input);
  }
  const std::vector<Term> results = (*find_form(step().settings))(*this);
  for (size_t i = 0; const size_t output : step().outputs) {
    terms_[output] = as(results[i++], value(output).dtype);
    learn_sizes(output);
  }
}

onnx::Graph Call::take_results(std::vector<onnx::Port> inputs) {
  std::vector<onnx::Port> ports;
  std::vector<Term> results;
  for (size_t i = 0; const size_t index : step().inputs) {
    const std::string& name = naming_.outputs[i++];
    builder_.set_prefix(name);
    ports.push_back(describe(name, index));
    results.push_back(term(index));
    for (int level = 0; level < value(index).lod.levels(); ++level) {
      builder_.reserve(ports.emplace_back(describe_offsets(name, index, level)).name);
      results.push_back(find_offsets(level_of(index, level)));
    }
  }
  return builder_.finish(std::move(inputs), std::move(ports), results);
}

onnx::Graph translate(std::span<const Trial> trials, const Naming& naming) {
  const std::vector<bool> needed = find_needed_steps(trials[0].recording);
  Call call(trials, naming);
  std::vector<onnx::Port> inputs = call.take_inputs();
  for (; call.step_ + 1 < needed.size(); ++call.step_) {
    if (needed[call.step_]) call.take_step();
  }
  return call.take_results(std::move(inputs));
}

Inputs with_offsets(const Inputs& tensors, const Inputs& examples) {
  Inputs all;
  for (size_t i = 0; i < tensors.size(); ++i) {
    all.push_back(Tensor(tensors[i].array()));
    if (shares_offsets(examples, i)) continue;
    for (const Ints& level : tensors[i].lod().offsets())
      all.push_back(to(from_vector(level), tensors[i].device()));
  }
  return all;
}

}  // namespace spool::detail::exporting
