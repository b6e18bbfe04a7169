// The recurrent cells and their derivatives in ops. The Recurrence instruction has them fused.
#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/activations.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/sequences/detail/recurrent.h>
#include <spool/ops/shapes/joins.h>

namespace spool::detail {
namespace {

struct UnrolledStep {
  std::vector<Tensor> state;
  /// From the new state's gradient, block by block. The old state's leaves out what comes through
  /// from_hidden.
  std::function<GateGradients(const Inputs&)> backward;
};

UnrolledStep unroll_lstm(const Inputs& x, const Inputs& h, const Tensor& before) {
  const Tensor input = sigmoid(x[0] + h[0]);
  const Tensor forget = sigmoid(x[1] + h[1]);
  const Tensor fresh = tanh(x[2] + h[2]);
  const Tensor output = sigmoid(x[3] + h[3]);
  const Tensor cell = forget * before + input * fresh;
  const Tensor shown = tanh(cell);
  return {{output * shown, cell}, [=](const Inputs& grad) -> GateGradients {
            const Tensor dc = grad[1] + grad[0] * output * (1 - shown * shown);
            const Tensor gates =
                concat({dc * fresh * input * (1 - input), dc * before * forget * (1 - forget),
                        dc * input * (1 - fresh * fresh), grad[0] * shown * output * (1 - output)},
                       1);
            return {gates, gates, concat({zeros_like(dc), dc * forget}, 1), {}};
          }};
}

UnrolledStep unroll_gru(const Inputs& x, const Inputs& h, const Tensor& before) {
  const Tensor reset = sigmoid(x[0] + h[0]);
  const Tensor update = sigmoid(x[1] + h[1]);
  const Tensor fresh = tanh(x[2] + reset * h[2]);
  return {{fresh + update * (before - fresh)}, [=](const Inputs& grad) -> GateGradients {
            const Tensor dfresh = grad[0] * (1 - update) * (1 - fresh * fresh);
            const Tensor dreset = dfresh * h[2] * reset * (1 - reset);
            const Tensor dupdate = grad[0] * (before - fresh) * update * (1 - update);
            return {concat({dreset, dupdate, dfresh}, 1),
                    concat({dreset, dupdate, dfresh * reset}, 1),
                    grad[0] * update,
                    {}};
          }};
}

UnrolledStep unroll_plain(Cell cell, const Tensor& gate) {
  const Tensor y = cell == Cell::tanh ? tanh(gate) : relu(gate);
  return {{y}, [=](const Inputs& grad) -> GateGradients {
            const Tensor dgate =
                cell == Cell::tanh ? grad[0] * (1 - y * y) : where(y > 0, grad[0], 0);
            return {dgate, dgate, zeros_like(y), {}};
          }};
}

UnrolledStep unroll_step(Cell cell, const Inputs& x, const Inputs& h, const Inputs& state) {
  if (cell == Cell::lstm) return unroll_lstm(x, h, state[1]);
  if (cell == Cell::gru) return unroll_gru(x, h, state[0]);
  return unroll_plain(cell, x[0] + h[0]);
}

}  // namespace

GateGradients unroll_and_rewind(Cell cell, const Lod& steps, const Tensor& x, Tensor state,
                                const CellWeights& weights, const Tensor& output_grad,
                                const Tensor& final_grad) {
  const int64_t size = weights.hidden.size(1);
  const Tensor projected = linear(x, weights.input, weights.input_bias);
  if (steps.sequences() == 0) return {projected, projected, final_grad, output_grad};
  const auto blocks = [&](const Tensor& rows) { return split(rows, size, 1); };
  const std::vector<int64_t> counts = steps.lengths()[0];

  std::vector<UnrolledStep> unrolled;
  Inputs hidden;
  for (const Tensor& from_input : split(projected, counts)) {
    const Inputs before = blocks(slice(state, 0, 0, from_input.size(0)));
    const Tensor from_hidden = linear(before[0], weights.hidden, weights.hidden_bias);
    unrolled.push_back(unroll_step(cell, blocks(from_input), blocks(from_hidden), before));
    hidden.push_back(before[0]);
    state = concat(unrolled.back().state, 1);
  }

  // On the way back, each sequence joins at its last step with its final state's gradient.
  Tensor carried = slice(final_grad, 0, 0, 0);
  const auto join_up_to = [&](int64_t count) {
    if (count > carried.size(0))
      carried = concat({carried, slice(final_grad, 0, carried.size(0), count)});
  };
  const std::vector<Tensor> output_grads = split(output_grad, counts);
  Inputs from_input(counts.size());
  Inputs from_hidden(counts.size());
  for (size_t t = counts.size(); t-- > 0;) {
    join_up_to(counts[t]);
    Inputs after = blocks(carried);
    after[0] = after[0] + output_grads[t];
    const GateGradients step = unrolled[t].backward(after);
    from_input[t] = step.from_input;
    from_hidden[t] = step.from_hidden;
    Inputs before = blocks(step.state);
    before[0] = before[0] + matmul(step.from_hidden, weights.hidden);
    carried = concat(before, 1);
  }
  join_up_to(final_grad.size(0));
  return {concat(from_input), concat(from_hidden), carried, concat(hidden)};
}

}  // namespace spool::detail
