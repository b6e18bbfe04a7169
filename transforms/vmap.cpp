#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/observer.h>
#include <spool/core/graph/vectorizer.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/joins.h>
#include <spool/transforms/vmap.h>

#include <set>

namespace spool {
namespace {

using detail::Edge;
using detail::TensorList;
using detail::graph::Unbatchable;
using detail::graph::Vectorizer;
using OnSamples = detail::FunctionRef<TensorList(const Inputs&)>;

// A function's tape for one sample, on which a Vectorizer stands in for all of them.
struct SampleTape {
  // A tensor from outside, and what stands for it on this tape: a sample of it, or itself.
  struct Port {
    Tensor outer, inner;
  };

  SampleTape(int64_t size, bool draws_differ)
      : vectorizer(std::make_shared<Vectorizer>(size, draws_differ,
                                                [] { return detail::tape_state().in_operator; })) {}

  Tensor enter(const Tensor& batch, const Lod& lod) {
    Tensor sample(vectorizer->enter(batch.array()), lod);
    if (batch.requires_grad()) sample.set_requires_grad();
    ports.push_back({batch, sample});
    exposed.push_back(sample.array());
    return sample;
  }

  // No tool sees the ops on samples, since those hold no values.
  TensorList run(detail::FunctionRef<TensorList()> f) const {
    const detail::StateScope unobserved({.recording = is_grad_enabled()});
    const Vectorizer::Active batching(*vectorizer);
    return f();
  }

  TensorList leave(const TensorList& samples);
  void add_shared_ports(const TensorList& samples);

  std::shared_ptr<Vectorizer> vectorizer;
  uint64_t start = detail::Node::tick();
  std::vector<Port> ports = {};
  std::vector<Array> exposed = {};  // samples whose values lie where the program may write
};

// A mapped function as a whole. Its backward is the batched backward pass of its SampleTape.
class Vmap final : public MultiOperator, public detail::Unrepeatable {
 public:
  Vmap(SampleTape tape, size_t mapped, TensorList samples, std::vector<Tensor> batches)
      : tape_(std::move(tape)),
        mapped_(mapped),
        samples_(std::move(samples)),
        batches_(std::move(batches)) {
    for (SampleTape::Port& port : tape_->ports) port.outer = {};
  }

  std::string_view name() const override { return "Vmap"; }
  bool takes_16_bits() const override { return true; }

  std::vector<Tensor> forward(Inputs in) override {
    for (size_t i = 0; i < mapped_; ++i) save(in[i]);
    for (const Array& sample : tape_->exposed)
      save_constant(Tensor(tape_->vectorizer->twin_of(sample)));
    return std::exchange(batches_, {});
  }

  Gradients backward(Inputs grads) override {
    SampleTape tape = *tape_;
    tape.ports.resize(mapped_);
    for (size_t i = 0; i < mapped_; ++i) tape.ports[i].outer = saved(i);
    for (size_t i = 0; i < tape.exposed.size(); ++i)
      tape.vectorizer->set_twin(tape.exposed[i], saved(mapped_ + i).array());
    Inputs seeds;
    for (size_t i = 0; i < grads.size(); ++i)
      seeds.push_back(tape.enter(grads[i], samples_[i].lod()));

    detail::Targets targets{.tensors = {}, .are_boundary = true};
    for (size_t i = 0; i < tape_->ports.size(); ++i) {
      if (needs_grad(i)) targets.tensors.push_back(tape_->ports[i].inner);
    }

    TensorList found;
    try {
      found = tape.leave(tape.run([&] { return pull(seeds, targets); }));
    } catch (const Unbatchable& refusal) {
      if (!refusal.loops) throw;
      found = pull_one_by_one(seeds, targets);
    }
    Gradients all;
    const Tensor* next = found.begin();
    for (size_t i = 0; i < tape_->ports.size(); ++i)
      all.push_back(!needs_grad(i) ? Tensor() : i < mapped_ ? *next++ : sum(*next++, 0));
    if (detail::tape_state().frame->last_run) {
      tape_.reset();
      samples_.clear();
    }
    return all;
  }

 private:
  TensorList pull(const Inputs& seeds, const detail::Targets& targets) const {
    BackwardOptions options{.create_graph = is_grad_enabled(), .retain_graph = true};
    const EnableGrad recording;
    Tensor root = samples_[0];
    if (seeds.size() == 1) {
      options.seed = seeds[0];
    } else {
      root = sum(root * seeds[0]);
      for (size_t i = 1; i < seeds.size(); ++i) root = root + sum(samples_[i] * seeds[i]);
    }
    return detail::gradients_of(root, targets, options);
  }

  // For a backward that reads elements, which has no derivative of its own in any case.
  TensorList pull_one_by_one(const Inputs& seeds, const detail::Targets& targets) const {
    detail::tape_state().frame->left_the_tape = true;
    const NoGrad first_order;
    std::vector<Inputs> parts(targets.tensors.size());
    for (int64_t index = 0; index < tape_->vectorizer->size(); ++index) {
      tape_->vectorizer->show_sample(index);
      const TensorList own = pull(seeds, targets);
      for (size_t i = 0; i < parts.size(); ++i) parts[i].emplace_back(own[i].array());
    }
    TensorList found;
    for (const Inputs& part : parts) found.push_back(stack(part));
    return found;
  }

  std::optional<SampleTape> tape_;
  size_t mapped_;  // the first so many inputs
  TensorList samples_;
  std::vector<Tensor> batches_;
};

// They are where the tape leads to what was there before it: parameters, and earlier results.
void SampleTape::add_shared_ports(const TensorList& samples) {
  std::set<std::pair<const void*, uint32_t>> seen;
  std::vector<Edge> open;
  for (const Tensor& sample : samples) open.push_back(detail::edge_to(sample));
  while (!open.empty()) {
    const Edge edge = std::move(open.back());
    open.pop_back();
    const bool is_inside = edge.node && edge.node->sequence > start;
    const void* place = edge.node ? static_cast<const void*>(edge.node.get()) : edge.leaf.get();
    if (!edge || !seen.emplace(place, is_inside ? 0 : edge.output).second) continue;
    if (is_inside) {
      open.insert(open.end(), edge.node->edges.begin(), edge.node->edges.end());
    } else if (edge.node) {
      const Array blank = kernels::full({}, 0, dtype_at(edge), device_at(edge));
      const Tensor earlier = attach(blank.broadcast_to(shape_of(edge)), lod_of(edge), edge);
      ports.push_back({earlier, earlier});
    } else if (const auto& leaf = itself(*edge.leaf); !vectorizer->differs(leaf.array)) {
      const Tensor shared = attach(leaf.array, leaf.lod, edge);
      ports.push_back({shared, shared});
    }
  }
}

TensorList SampleTape::leave(const TensorList& samples) {
  TensorList batches;
  TensorList on_tape;
  std::vector<Tensor> outputs;
  const auto is_on_tape = [](const Tensor& x) {
    return is_grad_enabled() && x.defined() && x.requires_grad();
  };
  for (const Tensor& sample : samples) {
    batches.push_back(sample.defined() ? Tensor(vectorizer->leave(sample.array())) : Tensor());
    if (sample.defined() && vectorizer->differs(sample.array())) exposed.push_back(sample.array());
    if (!is_on_tape(sample)) continue;
    on_tape.push_back(sample);
    outputs.push_back(batches.back());
  }
  if (on_tape.empty()) return batches;

  const size_t mapped = ports.size();
  add_shared_ports(on_tape);
  Inputs inputs;
  for (const Port& port : ports) inputs.push_back(port.outer);
  outputs = record<Vmap>(inputs, *this, mapped, on_tape, std::move(outputs));
  for (size_t i = 0, next = 0; i < samples.size(); ++i) {
    if (is_on_tape(samples[i])) batches[i] = outputs[next++];
  }
  return batches;
}

// One call of a mapped function, with the samples along the first axis of what is mapped.
struct Batch {
  struct Input {
    Tensor values;
    std::optional<Lod> lod;  // of a sample; nothing if all share the input
  };

  TensorList run_at_once(OnSamples f, bool draws_differ) {
    if (detail::listener() && detail::listener()->has_stubs && is_grad_enabled())
      detail::leave_trace("uses vmap after ops on the tape");
    SampleTape tape(size, draws_differ);
    TensorList batches;
    {
      Inputs samples;
      for (const auto& [values, lod] : inputs)
        samples.push_back(lod ? tape.enter(values, *lod) : values);
      const TensorList results = tape.run([&] { return f(samples); });
      note_lods(results);
      batches = tape.leave(results);
    }
    tape.ports.clear();
    tape.exposed.clear();
    if (!detail::interceptor() && tape.vectorizer.use_count() == 1)
      tape.vectorizer->blank_samples();
    return batches;
  }

  TensorList run_one_by_one(OnSamples f) {
    if (size == 0)
      throw ShapeError("vmap: there are no samples, and the function needs one's values");
    std::vector<Inputs> parts;
    for (int64_t index = 0; index < size; ++index) {
      Inputs samples;
      for (const auto& [values, lod] : inputs) {
        samples.push_back(lod ? with_lod(select(values, 0, index), *lod) : values);
        // Inside, it may be made a leaf that requires a gradient.
        if (lod && !values.requires_grad()) samples.back() = samples.back().detach();
      }
      const TensorList results = f(samples);
      const std::vector<Lod> earlier = std::exchange(lods, {});
      note_lods(results);
      if (index > 0 && lods != earlier)
        throw LodError("vmap: the results of sample {} differ from sample 0's in count or LoD",
                       index);
      parts.resize(results.size());
      for (size_t i = 0; i < results.size(); ++i) {
        if (results[i].defined()) parts[i].push_back(with_lod(results[i], {}));
      }
    }
    TensorList batches;
    for (const Inputs& part : parts) batches.push_back(part.empty() ? Tensor() : stack(part));
    return batches;
  }

  void note_lods(const TensorList& results) {
    for (const Tensor& result : results) lods.push_back(result.defined() ? result.lod() : Lod());
  }

  std::vector<Input> inputs = {};
  int64_t size = -1;
  std::vector<Lod> lods = {};  // of a sample's results
};

struct Mapping : detail::Pinned {
  Mapping() = default;
  ~Mapping() { detail::is_mapping = outer; }
  bool outer = std::exchange(detail::is_mapping, true);
};

Tensor with_axis_moved(Tensor x, int from, int to) {
  for (const int step = from < to ? 1 : -1; from != to; from += step)
    x = transpose(x, from, from + step);
  return x;
}

int checked_axis(std::string_view what, int axis, int rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  throw ShapeError("vmap: {} has {} axes, so there is no axis {}", what, rank, axis);
}

Batch batch_of(const Inputs& inputs, const std::vector<std::optional<int>>& axes) {
  if (!axes.empty() && axes.size() != inputs.size())
    throw ValueError("vmap: in_axes has {} entries for {} inputs", axes.size(), inputs.size());
  Batch batch;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    if (!axes.empty() && !axes[i]) {
      batch.inputs.push_back({x, std::nullopt});
      continue;
    }
    if (!x.defined()) throw ValueError("vmap: input {} is undefined", i);
    const int axis =
        checked_axis(fmt::format("input {}", i), axes.empty() ? 0 : *axes[i], x.rank());
    if (axis == 0 && !x.lod().empty()) {
      throw LodError(
          "vmap: input {} has the LoD {}, so its rows are parts of sequences and no samples. Map "
          "over another axis, or drop the LoD with with_lod(x, {{}}).",
          i, x.lod());
    }
    if (batch.size >= 0 && x.size(axis) != batch.size) {
      throw ShapeError(
          "vmap: input {} is {}, with {} samples along axis {}, but an earlier one has {}", i,
          x.shape(), x.size(axis), axis, batch.size);
    }
    batch.size = x.size(axis);
    batch.inputs.push_back({with_axis_moved(x, axis, 0), x.lod()});
  }
  if (batch.size < 0) throw ValueError("vmap: no input is mapped over");
  return batch;
}

}  // namespace

TensorList detail::map_samples(OnSamples f, const Inputs& inputs, const VmapOptions& options) {
  Batch batch = batch_of(inputs, options.in_axes);
  const Mapping mapping;
  TensorList results;
  try {
    // An exporter has to hear ops, which a batch of instructions would hide.
    const bool loops = transcribing() || (batch.size > 0 && an_observer_looks_inside());
    results = loops ? batch.run_one_by_one(f) : batch.run_at_once(f, true);
  } catch (const Unbatchable& refusal) {
    if (!refusal.loops) throw;
    results = batch.run_one_by_one(f);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    if (!result.defined()) continue;
    const int axis = checked_axis("the stacked result", options.out_axis, result.rank());
    result = with_axis_moved(result, 0, axis);
    if (axis != 0 && !batch.lods[i].empty()) result = with_lod(result, batch.lods[i]);
  }
  return results;
}

TensorList detail::map_or_loop(OnSamples f, const Inputs& inputs, bool batches) {
  Batch batch = batch_of(inputs, {});
  try {
    return batches && !transcribing() ? batch.run_at_once(f, false) : batch.run_one_by_one(f);
  } catch (const Unbatchable&) {
    if (!batches) throw;
  }
  return batch.run_one_by_one(f);
}

detail::Entries detail::vmap_ops() {
  const auto mapped = [](const Tensor& x, const Tensor& scale) {
    return vmap([&](const Tensor& row) { return sin(row * scale) * sum(row); })(x);
  };
  return {{"Vmap",
           "the function's own backward pass for each sample, summed for what they share",
           {{mapped, {{2, 3}, {3}}}, {mapped, {{0, 3}, {3}}}}}};
}

}  // namespace spool
