#include <spool/autograd/detail/edits.h>
#include <spool/autograd/detail/reuse.h>
#include <spool/autograd/detail/window.h>
#include <spool/autograd/detail/write.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/indices.h>
#include <spool/ops/shapes/detail/write.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/subscripts.h>

namespace spool::detail {
namespace {

void change(const Array& window, const Array& values, const WriteOptions& options, bool keeps) {
  Places places{window, {}, options.axis};
  if (options.indices.defined()) places.indices = apart_from(window, options.indices.array());
  const Array source = apart_from(window, values);
  begin_edit(places, keeps);
  if (places.indices) {
    const Array grid = places.grid();
    (options.formula ? kernels::scatter_add : kernels::scatter)(window, options.axis, grid,
                                                                source.broadcast_to(grid.shape()));
  } else if (options.formula) {
    kernels::update(window, *options.formula, source);
  } else {
    kernels::copy(window, source);
  }
}

// The list as a view that lies along one axis of a tensor of this shape.
Tensor along_axis(const Tensor& list, int axis, const Shape& shape) {
  return reshape(list, pad_to_rank({}, shape.rank()).with_size(axis, list.numel()));
}

// A base, with values put or added in a window of it. It takes (base, values) and maybe indices.
class Write final : public BroadcastOperator {
 public:
  Write(const Tensor& base, const Tensor& target, const WriteOptions& options)
      : window_(base.array(), target.array()),
        target_(&target.array()),
        adds_(options.formula),
        axis_(options.axis) {}
  // The checker runs copies, which leave their inputs alone.
  Write(const Write& other)
      : BroadcastOperator(other), window_(other.window_), adds_(other.adds_), axis_(other.axis_) {}

  std::string_view name() const override { return "Write"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    const Tensor indices = in.size() > 2 ? in[2] : Tensor();
    if (indices.defined()) save_constant(indices);
    is_indexed_ = indices.defined();
    Array base = target_ ? in[0].array() : window_.laid_out(in[0].array());
    change(target_ ? *target_ : window_.of(base), in[1].array(), {adds_, indices, axis_}, true);
    return Tensor(std::move(base), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override {
    if (window_.is_base() && !is_indexed_)
      return {adds_ ? grad : needs_grad(0) ? zeros_like(grad) : Tensor(), unbroadcast(1, grad)};

    const Tensor indices = is_indexed_ ? saved(0) : Tensor();
    const Tensor of_base = writable_gradient(grad, window_.order());
    const Tensor part = record<View>({of_base}, window_);
    const Tensor of_values = unbroadcast(1, [&] {
      if (!is_indexed_) return clone(part);
      Tensor slices = index_select(part, axis_, indices);
      if (adds_) return slices;
      const Tensor grid = along_axis(indices, axis_, part.shape());
      return where(last_at_their_places(grid, axis_, part.size(axis_)), slices, 0);
    });
    if (!adds_ && needs_grad(0))
      write("backward", part, to_tensor(0, grad.dtype()), {{}, indices, axis_});
    return is_indexed_ ? Gradients{of_base, of_values, {}} : Gradients{of_base, of_values};
  }

 private:
  Window window_;
  const Array* target_ = nullptr;
  std::optional<Formula> adds_;
  int axis_;
  bool is_indexed_ = false;
};

void record_write(const Tensor& base, const Tensor& target, const Tensor& values,
                  const WriteOptions& options) {
  Inputs in = {base, to(cast(values, target.dtype()), target.device())};
  if (options.indices.defined()) in.push_back(options.indices);
  Edge edge = edge_to(record<Write>(in, base, target, options));
  Node::tick();  // for the views that take this up
  // Nothing is left of the old values, so their history can go.
  if (!options.formula && !options.indices.defined() && target.numel() == base.numel())
    edge.node->edges[0] = {};
  if (listener() && base.array().storage().era < storage_era) {
    listener()->on_failure([base, old = base.impl().edge] {
      base.impl().edge = old;
      base.impl().requires_grad = static_cast<bool>(old);
      ++base.impl().writes;
    });
  }
  move_on(base.impl(), std::move(edge));
  ++base.impl().writes;
}

// What the target is to hold, for an exporter, which hears only of writes that replace it all.
Tensor written(const Tensor& target, const Tensor& values, const WriteOptions& options) {
  if (!options.indices.defined()) return options.formula ? target + values : values;
  const Shape shape = target.shape().with_size(options.axis, options.indices.numel());
  const Tensor each = broadcast_to(values, shape);
  if (options.formula) return index_add(target, options.axis, options.indices, each);
  const Tensor grid = broadcast_to(along_axis(options.indices, options.axis, shape), shape);
  return scatter(target, options.axis, grid, each);
}

}  // namespace

void write(std::string_view op, const Tensor& target, const Tensor& values,
           const WriteOptions& options) {
  const bool records = records_write(op, target, values.requires_grad());
  if (transcribing()) {
    const Tensor all = written(target, values, options);
    transcribe("Assign", {target, all}, {}, [&] { return write(op, target, all), target; });
    return;
  }
  if (!is_grad_enabled()) return change(target.array(), values.array(), options, false);

  // What it keeps of the old values follows from the tape, so compile() has to hear it as a whole.
  const auto work = [](const Inputs& in, bool is_recorded, std::optional<Formula> formula, int axis,
                       int64_t /*offset*/, size_t /*bytes*/) {
    is_recorded ? record_write(in[3], in[0], in[1], {formula, in[2], axis})
                : change(in[0].array(), in[1].array(), {formula, in[2], axis}, true);
    return Inputs();
  };
  const Storage& storage = target.array().storage();
  const Inputs in = {target, values, options.indices,
                     records ? Tensor(Ref<TensorImpl>::share(base_of(target.impl()))) : Tensor()};
  if (listening() &&
      (records ? !storage.is_late() : storage.is_exposed() && !storage.may_change_unseen()))
    leave_trace("writes on the tape to a tensor from before the call");
  if (storage.may_change_unseen()) {
    work(in, records, options.formula, options.axis, 0, 0);
  } else {
    as_one_call(in, work, records, options.formula, options.axis, target.array().offset(),
                storage.bytes());
  }
}

void require_no_leaf(std::string_view op, const Tensor& target) {
  const TensorImpl& base = base_of(target.impl());
  if (!is_grad_enabled() || !base.requires_grad || base.edge || !target.requires_grad()) return;
  throw TapeError(
      "{}: the target is a leaf that requires a gradient, or a view of one. To update it in place, "
      "do so under NoGrad. To go on from it, write into a clone().",
      at_line(op));
}

Tensor gradient_of_look_up(int axis, const Tensor& indices, const Tensor& grad) {
  if (axis == 0 && add_rows_to_table(indices, grad)) return {};
  return add_to_total([&](const Tensor& total, bool /*is_blank*/) {
    write("backward", total, grad, {Formula::add, indices, axis});
  });
}

// The gradient of an expanded view is summed over the axes along which it repeats.
Gradients View::backward(const Tensor& grad) {
  const auto add = [&](const Tensor& total, bool is_blank) {
    Tensor part = record<View>({total}, window);
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (part.size(axis) > 1 && part.array().stride(axis) == 0) part = slice(part, axis, 0, 1);
    }
    add_gradient(part, part.shape() == grad.shape() ? grad : sum_to(grad, part.shape()), is_blank);
  };
  return {add_to_total(add, &window.order())};
}

Entries write_ops() {
  const auto overwritten = [](const Tensor& x, const Tensor& values) {
    Tensor y = clone(x);
    y[{ellipsis, Slice{1, {}, 2}}] = values;
    return y;
  };
  const auto added = [](const Tensor& x, const Tensor& values) {
    Tensor y = clone(x);
    y[tensor({2, 0, 2}, DType::i64)] += values;
    return y;
  };
  const auto seen = [](const Tensor& x, const Tensor& values) {
    const Tensor y = clone(x);
    Tensor turned = transpose(y, 0, 1);
    y[{ellipsis, 0}] = values;
    return turned;
  };
  return {
      {"Write",
       "dvalues = sum_to(g[places], values), dx = g with zeros at the places unless it adds",
       {{overwritten, {{3, 5}, {2}}}, {overwritten, {{0, 3}, {0, 1}}}, {added, {{4, 2}, {3, 2}}}}},
      {"View", "dx = zeros, with g in the window", {{seen, {{2, 3}, {2}}}, {seen, {{0, 3}, {0}}}}}};
}

}  // namespace spool::detail
