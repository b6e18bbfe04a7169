#include <spool/autograd/detail/listener.h>
#include <spool/nn/layers/recurrent.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/expand.h>
#include <spool/ops/layers/dropout.h>
#include <spool/ops/random/random.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/detail/recurrent.h>
#include <spool/ops/sequences/detail/timeline.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::nn {

using detail::Cell;

namespace {

// One direction of one layer. From x, the state and the CellWeights, it makes the output and the
// final state.
Inputs sweep(Cell cell, const detail::Timeline& timeline, bool reversed, const Inputs& in) {
  if (detail::transcribing()) {
    return detail::transcribe("Sweep", in, {cell, reversed},
                              [&] { return sweep(cell, timeline, reversed, in); });
  }
  const Inputs result = detail::recur(cell, timeline.steps(), timeline.to_steps(in[0], reversed),
                                      timeline.sort(in[1]), {in[2], in[3], in[4], in[5]});
  return {timeline.from_steps(result[0], reversed), timeline.unsort(result[1])};
}

// From x, the hidden and the cell state, and the CellWeights of each layer and direction, it makes
// the output and those states. The Operator takes them side by side.
Inputs sweep_all(const Inputs& in, Cell cell, int64_t directions, double dropout_rate) {
  Tensor x = in[0];
  const detail::Timeline timeline(x, directions == 2);
  Inputs states = detail::pieces_of(cell == Cell::lstm ? concat({in[1], in[2]}, 2) : in[1], 1);
  for (size_t index = 0; index < states.size();) {
    if (index > 0 && dropout_rate > 0) x = dropout(x, dropout_rate);
    Inputs outputs;
    for (int64_t direction = 0; direction < directions; ++direction, ++index) {
      const Tensor* weights = &in[3 + 4 * index];
      const Inputs result =
          sweep(cell, timeline, direction == 1,
                {x, squeeze(states[index], 0), weights[0], weights[1], weights[2], weights[3]});
      outputs.push_back(result[0]);
      states[index] = result[1];
    }
    x = outputs.size() == 1 ? outputs[0] : concat(outputs, -1);
  }
  const Inputs parts = detail::pieces_of(stack(states), in[1].size(2), 2);
  return {x, parts[0], cell == Cell::lstm ? parts[1] : Tensor()};
}

// The same for an x of [batch, features].
Inputs step_all(Inputs in, Cell cell, int64_t directions, double dropout_rate) {
  const Lod lod = in[0].lod();
  in[0] = expand_dims(with_lod(in[0], {}), 0);
  Inputs out = sweep_all(in, cell, directions, dropout_rate);
  out[0] = with_lod(squeeze(out[0], 0), lod);
  return out;
}

}  // namespace

Recurrent::Recurrent(Cell cell, int64_t in, int64_t hidden, RecurrentOptions options)
    : cell_(cell), in_(in), hidden_(hidden), options_(options) {
  if (in < 1 || hidden < 1 || options.num_layers < 1) {
    throw ShapeError("{}: the sizes {} and {} and the count of layers {} must be at least 1",
                     name(), in, hidden, options.num_layers);
  }
  if (!(options.dropout >= 0 && options.dropout <= 1))
    throw ValueError("{}: the dropout is {}; it must be in 0 .. 1", name(), options.dropout);

  const int64_t gates = Shape{gate_blocks(cell), hidden}.numel();
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const auto make = [&](std::string_view kind, const Shape& shape) {
        return parameter(fmt::format("{}_l{}{}", kind, layer, direction == 0 ? "" : "_reverse"),
                         shape, [&] { return (2 * rand(shape) - 1) / std::sqrt(hidden); });
      };
      weights_.push_back({make("weight_ih", {gates, layer == 0 ? in : directions() * hidden}),
                          make("weight_hh", {gates, hidden}),
                          options.bias ? make("bias_ih", {gates}) : Tensor(),
                          options.bias ? make("bias_hh", {gates}) : Tensor()});
    }
  }
}

std::string_view Recurrent::name() const {
  return cell_ == Cell::lstm ? "LSTM" : cell_ == Cell::gru ? "GRU" : "RNN";
}

RecurrentResult Recurrent::run(const Tensor& x, const RecurrentState& initial) {
  check_input(x);
  if (!options_.batch_first || x.rank() == 2) return run_layers(x, initial);
  const auto [output, state] = run_layers(transpose(x, 0, 1), initial);
  return {transpose(output, 0, 1), state};
}

RecurrentResult Recurrent::step(const Tensor& x, const RecurrentState& state) {
  if (options_.bidirectional) {
    throw ValueError("{}: a bidirectional layer needs whole sequences. Use run(), not step().",
                     name());
  }
  if (x.rank() != 2 || x.size(1) != in_)
    throw ShapeError("{}: the input of a step is {}, not [batch, {}]", name(), x.shape(), in_);
  return run_layers(x, state, true);
}

void Recurrent::check_input(const Tensor& x) const {
  const std::string_view dense = options_.batch_first ? "batch, time" : "time, batch";
  if (x.rank() == 2 && x.lod().empty()) {
    throw LodError(
        "{}: the input {} has no LoD. Give it one with with_lod(), pass [{}, features], or use "
        "step() for a single step.",
        name(), x.shape(), dense);
  }
  if (x.rank() != (x.lod().empty() ? 3 : 2) || x.size(-1) != in_) {
    throw ShapeError(
        "{0}: the input is {1}; it must be [{2}, {3}] without a LoD, or [rows, {3}] with one",
        name(), x.shape(), dense, in_);
  }
}

RecurrentResult Recurrent::run_layers(Tensor x, const RecurrentState& initial, bool is_step) const {
  require_not_moved();
  const UseDevice here(weights_[0].hidden.device());
  const DType dtype = weights_[0].hidden.dtype();
  const int64_t batch = is_step ? x.size(0) : x.lod().empty() ? x.size(1) : x.lod().sequences();
  const Shape shape = {weights_.size(), batch, hidden_};
  const auto checked = [&](std::string_view what, const Tensor& part) {
    if (!part.defined()) return zeros(shape, dtype);
    if (part.shape() != shape) {
      throw ShapeError("{}: the {} state is {}, but [layers * directions, batch, hidden] is {}",
                       name(), what, part.shape(), shape);
    }
    return part;
  };
  if (cell_ != Cell::lstm && initial.cell.defined())
    throw ValueError("{}: a cell state was given, but only an LSTM has one", name());

  Inputs in = {std::move(x), checked("hidden", initial.hidden),
               cell_ == Cell::lstm ? checked("cell", initial.cell) : Tensor()};
  const Tensor no_bias = options_.bias ? Tensor() : zeros({weights_[0].hidden.size(0)}, dtype);
  for (const auto& [input, hidden, input_bias, hidden_bias] : weights_) {
    for (const Tensor* each : {&input, &hidden, &input_bias, &hidden_bias})
      in.push_back(each->defined() ? value_of(*each) : no_bias);
  }
  Inputs out = detail::as_one_call(
      in,
      [](const Inputs& own, bool one, auto... rest) {
        return one ? step_all(own, rest...) : sweep_all(own, rest...);
      },
      is_step, cell_, directions(), is_training() ? options_.dropout : 0);
  return {std::move(out[0]), {std::move(out[1]), std::move(out[2])}};
}

RNN::RNN(int64_t in, int64_t hidden, RecurrentOptions options, Nonlinearity nonlinearity)
    : Recurrent(nonlinearity == Nonlinearity::relu ? Cell::relu : Cell::tanh, in, hidden, options) {
}

GRU::GRU(int64_t in, int64_t hidden, RecurrentOptions options)
    : Recurrent(Cell::gru, in, hidden, options) {}

LSTM::LSTM(int64_t in, int64_t hidden, RecurrentOptions options)
    : Recurrent(Cell::lstm, in, hidden, options) {}

}  // namespace spool::nn
