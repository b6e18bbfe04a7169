#include <spool/core/kernels/fast_paths/layers/recurrence.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/sequences/detail/recurrent.h>
#include <spool/ops/shapes/joins.h>

namespace spool {
namespace {

using kernels::Cell;

// All the steps of one layer in one direction are one node. So the input's share of the gates and
// each weight's gradient are one large product, and no step has a gradient of the full size.
class Recur final : public MultiOperator {
 public:
  Recur(Cell cell, Lod steps) : cell_(cell), steps_(std::move(steps)) {}

  std::string_view name() const override {
    return cell_ == Cell::lstm ? "LSTM" : cell_ == Cell::gru ? "GRU" : "RNN";
  }

  std::vector<Tensor> forward(Inputs in) override {
    const auto& [x, state, weights] = Arguments(in);
    const Tensor from_input = linear(x, weights.input, weights.input_bias);
    check(from_input.shape(), state, weights);

    bool recorded = false;
    for (size_t i = 0; i < in.size(); ++i) {
      save(in[i]);
      recorded = recorded || needs_grad(i);
    }
    const int64_t width = trace_blocks(cell_) * weights.hidden.size(1);
    const Array trace({recorded ? x.size(0) : 0, width}, x.dtype(), x.device());
    save(Tensor(trace));

    const Array final_state = kernels::pack(state.array());
    Array output = kernels::run_recurrence(
        recurrence(), kernels::contiguous(from_input.array()), weights.hidden.array(),
        kernels::contiguous(weights.hidden_bias.array()), final_state, recorded ? &trace : nullptr);
    return {Tensor(std::move(output)), Tensor(final_state)};
  }

  Gradients backward(Inputs grads) override {
    const auto& [x, state, weights] =
        Arguments({saved(0), saved(1), saved(2), saved(3), saved(4), saved(5)});
    const detail::GateGradients gates =
        is_grad_enabled()
            ? detail::unroll_and_rewind(cell_, steps_, x, state, weights, grads[0], grads[1])
            : rewind(weights, grads[0], grads[1]);

    Gradients result(6);
    if (needs_grad(0)) result[0] = matmul(gates.from_input, weights.input);
    result[1] = gates.state;
    if (needs_grad(2)) result[2] = matmul(transpose(gates.from_input, 0, 1), x);
    if (needs_grad(3)) result[3] = matmul(transpose(gates.from_hidden, 0, 1), gates.hidden);
    if (needs_grad(4)) result[4] = sum(gates.from_input, 0);
    const bool same_bias_grad = cell_ != Cell::gru && needs_grad(4);
    if (needs_grad(5)) result[5] = same_bias_grad ? result[4] : sum(gates.from_hidden, 0);
    return result;
  }

 private:
  struct Arguments {
    explicit Arguments(const Inputs& in)
        : x(in[0]), state(in[1]), weights{in[2], in[3], in[4], in[5]} {}

    Tensor x, state;
    detail::CellWeights weights;
  };

  kernels::Recurrence recurrence() const { return {cell_, steps_.level(0)}; }

  detail::GateGradients rewind(const detail::CellWeights& weights, const Tensor& output_grad,
                               const Tensor& final_grad) const {
    const Array trace = saved(6).array();
    const Array state_grad = kernels::pack(final_grad.array());
    const auto [from_input, from_hidden] =
        kernels::rewind_recurrence(recurrence(), kernels::contiguous(output_grad.array()),
                                   weights.hidden.array(), trace, state_grad);
    return {Tensor(from_input), Tensor(from_hidden), Tensor(state_grad),
            Tensor(trace.slice(1, 0, weights.hidden.size(1)))};
  }

  void check(const Shape& projected, const Tensor& state,
             const detail::CellWeights& weights) const {
    const int64_t size = weights.hidden.rank() == 2 ? weights.hidden.size(1) : 0;
    const int64_t gates = gate_blocks(cell_) * size;
    const int64_t sequences = steps_.sequences() == 0 ? 0 : steps_.level(0)[1];
    if (size == 0 || weights.hidden.size(0) != gates ||
        weights.hidden_bias.shape() != Shape{gates} || projected != Shape{steps_.rows(), gates} ||
        state.rank() != 2 || state.size(0) < sequences ||
        state.size(1) != state_blocks(cell_) * size) {
      throw ShapeError("{}: the gates {}, the state {}, the weight {} and the bias {} do not fit",
                       name(), projected, state.shape(), weights.hidden.shape(),
                       weights.hidden_bias.shape());
    }
  }

  Cell cell_;
  Lod steps_;
};

}  // namespace

Inputs detail::recur(Cell cell, const Lod& steps, const Tensor& x, const Tensor& state,
                     const CellWeights& weights) {
  const Inputs in = promote_all("recurrence", {x, state, weights.input, weights.hidden,
                                               weights.input_bias, weights.hidden_bias});
  return perform<Recur>(in, cell, steps);
}

detail::Entries detail::recurrent_ops() {
  // Three sequences with two features and two hidden units. `counts` are the rows of each step.
  const auto sample = [](Cell cell, const std::vector<int64_t>& counts) {
    const Lod steps = Lod::from_lengths({counts});
    const int64_t gates = 2 * gate_blocks(cell);
    const auto call = [=](const Inputs& in) {
      const Inputs out = recur(cell, steps, in[0], in[1], {in[2], in[3], in[4], in[5]});
      return concat({flatten(out[0]), flatten(out[1])});
    };
    return Sample(
        call,
        {{steps.rows(), 2}, {3, 2 * state_blocks(cell)}, {gates, 2}, {gates, 2}, {gates}, {gates}},
        {-1, 1});
  };
  const auto samples = [&](Cell cell) {
    return std::vector{sample(cell, {2, 2, 1, 1}), sample(cell, {3}), sample(cell, {})};
  };
  std::vector<Sample> plain = samples(Cell::tanh);
  plain.push_back(sample(Cell::relu, {3, 2}));
  const std::string rule =
      "back through the steps to dgates; then dx = dgates @ w_ih, dw_ih = dgates^T @ x, "
      "dw_hh = dgates^T @ h";
  return {
      {"GRU", rule, samples(Cell::gru)}, {"LSTM", rule, samples(Cell::lstm)}, {"RNN", rule, plain}};
}

}  // namespace spool
