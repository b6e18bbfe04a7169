// RNN, GRU and LSTM: on spool's fused cells, or unrolled in ops for the settings that those lack.
#include <spool/autograd/detail/listener.h>
#include <spool/onnx/detail/import/rules.h>
#include <spool/ops/sequences/detail/recurrent.h>
#include <spool/ops/sequences/detail/timeline.h>

namespace spool::detail::onnx::importing {
namespace {

enum class CellKind : uint8_t { rnn, gru, lstm };

using Activation = Tensor (*)(const Tensor&);

// Each is [batch, hidden]. Only an LSTM has the second.
using CellState = std::vector<Tensor>;

// One direction of a layer.
struct Direction {
  Tensor weight, bias, peepholes;  // for the state
  std::span<const Activation> activations;
};

class RecurrentLayer {
 public:
  RecurrentLayer(Binding& node, CellKind kind)
      : kind_(kind),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        hidden_(node.integer("hidden_size", 0, 1)),
        clip_(node.real("clip", INFINITY)),
        batch_first_(node.flag("layout")),
        resets_last_(kind == CellKind::gru && node.flag("linear_before_reset")),
        couples_gates_(kind == CellKind::lstm && node.flag("input_forget")) {
    node.require_opset(7);
    read_activations(node);
  }

  Results operator()(const Arguments& in) const {
    check(in);
    const Tensor x = time_first(in[0]);
    std::vector<std::vector<Tensor>> parts(1 + state_count());
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const std::vector<Tensor> own = sweep(in, x, direction);
      for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(own[i]);
    }
    const Tensor y = stack(parts[0], 1);
    std::vector<Tensor> results = {batch_first_ ? permute(y, {2, 0, 1, 3}) : y};
    for (size_t i = 1; i < parts.size(); ++i) results.push_back(time_first(stack(parts[i])));
    return results;
  }

 private:
  int64_t directions() const { return direction_ == "bidirectional" ? 2 : 1; }
  int64_t gates() const { return kind_ == CellKind::lstm ? 4 : kind_ == CellKind::gru ? 3 : 1; }
  size_t state_count() const { return kind_ == CellKind::lstm ? 2 : 1; }
  Tensor time_first(const Tensor& x) const { return batch_first_ ? transpose(x, 0, 1) : x; }

  void read_activations(Binding& node) {
    std::vector<std::string> usual = {"Sigmoid", "Tanh", "Tanh"};
    if (kind_ == CellKind::gru) usual.pop_back();
    if (kind_ == CellKind::rnn) usual = {"Tanh"};
    activations_each_ = usual.size();
    std::vector<std::string> names = node.texts("activations");
    for (int64_t i = names.empty() ? 0 : directions(); i < directions(); ++i)
      names.insert(names.end(), usual.begin(), usual.end());
    if (names.size() < directions() * usual.size()) node.refuse("with too few activations");
    is_usual_ = std::isinf(clip_) && !couples_gates_ && resets_last_ == (kind_ == CellKind::gru);
    for (size_t i = 0; i < names.size(); ++i) is_usual_ &= names[i] == usual[i % usual.size()];
    const std::map<std::string, Activation> known = {
        {"Relu", relu}, {"Sigmoid", sigmoid}, {"Softplus", softplus}, {"Tanh", tanh}};
    for (const std::string& name : names) {
      if (known.contains(name)) {
        activations_.push_back(known.at(name));
      } else {
        node.refuse(fmt::format("with the activation {:?}", name));
      }
    }
  }

  void check(const Arguments& in) const {
    require_rank("X", in[0], 3, 3);
    require_rank("R", in[2], 3, 3);
    const int64_t hidden = hidden_ > 0 ? hidden_ : in[2].size(2);
    const int64_t rows = Shape{gates(), hidden}.numel(), batch = time_first(in[0]).size(1);
    const Shape state =
        batch_first_ ? Shape{batch, directions(), hidden} : Shape{directions(), batch, hidden};
    const std::pair<const char*, Shape> wanted[] = {{"W", {directions(), rows, in[0].size(2)}},
                                                    {"R", {directions(), rows, hidden}},
                                                    {"B", {directions(), 2 * rows}},
                                                    {"sequence_lens", {batch}},
                                                    {"initial_h", state},
                                                    {"initial_c", state},
                                                    {"P", {directions(), 3 * hidden}}};
    for (size_t i = 1; const auto& [name, shape] : wanted) {
      if (in.has(i) && in[i].shape() != shape)
        throw ShapeError("{} is {}, not {}", name, in[i].shape(), shape);
      ++i;
    }
  }

  // The hidden state at every step, and then the final states. A sequence that has ended, or from
  // its far end has not yet begun, keeps its state and gives zeros.
  std::vector<Tensor> sweep(const Arguments& in, const Tensor& x, int64_t direction) const {
    const bool is_reversed = direction == 1 || direction_ == "reverse";
    if (is_usual_ && !in.has(4) && !in.has(7) && x.numel() > 0 && !transcribing())
      return sweep_fused(in, x, direction, is_reversed);
    const auto own = [&](size_t i) { return in.has(i) ? select(in[i], 0, direction) : Tensor(); };
    const int64_t steps = x.size(0), hidden = in[2].size(2);
    const std::vector<Tensor> biases = in.has(3) ? chunk(own(3), 2) : std::vector<Tensor>(2);
    const Direction weights = {own(2), biases.back(), own(7),
                               std::span(activations_).subspan(direction * activations_each_)};
    const Tensor from_input = linear(x, own(1), biases.front());
    const Tensor lengths = in.has(4) ? expand_dims(in[4], 1) : Tensor();

    CellState state;
    for (size_t i = 5; i < 5 + state_count(); ++i) {
      state.push_back(in.has(i) ? select(time_first(in[i]), 0, direction)
                                : zeros({x.size(1), hidden}, from_input.dtype()));
    }
    std::vector<Tensor> rows = unbind(from_input);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t t = is_reversed ? steps - 1 - i : i;
      const CellState next = step(rows[t], state, weights);
      const Tensor is_on = lengths.defined() ? lengths > t : Tensor();
      for (size_t j = 0; j < state.size(); ++j)
        state[j] = is_on.defined() ? where(is_on, next[j], state[j]) : next[j];
      rows[t] = is_on.defined() ? where(is_on, next[0], 0) : next[0];
    }
    if (lengths.defined()) {  // ONNX does not say what an empty sequence ends on; onnxruntime does
      for (Tensor& last : state) last = where(lengths > 0, last, 0);
    }
    state.insert(state.begin(), steps > 0 ? stack(rows) : slice(from_input, 2, 0, hidden));
    return state;
  }

  std::vector<Tensor> sweep_fused(const Arguments& in, const Tensor& x, int64_t direction,
                                  bool is_reversed) const {
    const int64_t hidden = in[2].size(2);
    const auto in_own_order = [&](const Tensor& all) {
      const std::vector<Tensor> gate = split(all, hidden);
      return kind_ == CellKind::rnn
                 ? all
                 : concat(kind_ == CellKind::gru ? Inputs{gate[1], gate[0], gate[2]}
                                                 : Inputs{gate[0], gate[2], gate[3], gate[1]});
    };
    const auto own = [&](size_t i) { return select(in[i], 0, direction); };
    const std::vector<Tensor> biases =
        chunk(in.has(3) ? own(3) : zeros({2 * gates() * hidden}, x.dtype()), 2);
    Inputs state;
    for (size_t i = 5; i < 5 + state_count(); ++i)
      state.push_back(in.has(i) ? select(time_first(in[i]), 0, direction)
                                : zeros({x.size(1), hidden}, x.dtype()));
    const Timeline timeline(x, true);
    const Inputs result =
        recur(kind_ == CellKind::lstm  ? Cell::lstm
              : kind_ == CellKind::gru ? Cell::gru
                                       : Cell::tanh,
              timeline.steps(), timeline.to_steps(x, is_reversed), concat(state, 1),
              {in_own_order(own(1)), in_own_order(own(2)), in_own_order(biases[0]),
               in_own_order(biases[1])});
    std::vector<Tensor> all = split(result[1], hidden, 1);
    all.insert(all.begin(), timeline.from_steps(result[0], is_reversed));
    return all;
  }

  Tensor activate(const Direction& weights, int which, const Tensor& x) const {
    return weights.activations[which](std::isinf(clip_) ? x : clamp(x, -clip_, clip_));
  }

  CellState step(const Tensor& from_input, const CellState& state, const Direction& weights) const {
    if (kind_ == CellKind::gru) return {gru_step(from_input, state[0], weights)};
    const Tensor sums = from_input + linear(state[0], weights.weight, weights.bias);
    if (kind_ == CellKind::rnn) return {activate(weights, 0, sums)};
    return lstm_step(sums, state[1], weights);
  }

  // The gates are update, reset and new.
  Tensor gru_step(const Tensor& from_input, const Tensor& h, const Direction& weights) const {
    const int64_t size = h.size(1);
    const auto from_state = [&](const Tensor& x, int64_t first, int64_t last) {
      const auto rows = [&](const Tensor& all) {
        return all.defined() ? slice(all, 0, first * size, last * size) : all;
      };
      return linear(x, rows(weights.weight), rows(weights.bias));
    };
    const Tensor both =
        activate(weights, 0, slice(from_input, 1, 0, 2 * size) + from_state(h, 0, 2));
    const Tensor update = slice(both, 1, 0, size), reset = slice(both, 1, size, 2 * size);
    const Tensor kept = resets_last_ ? reset * from_state(h, 2, 3) : from_state(reset * h, 2, 3);
    const Tensor fresh = activate(weights, 1, slice(from_input, 1, 2 * size, 3 * size) + kept);
    return (1 - update) * fresh + update * h;
  }

  // The gates are input, output, forget and cell.
  CellState lstm_step(const Tensor& sums, const Tensor& old, const Direction& weights) const {
    const auto part = [size = old.size(1)](const Tensor& all, int64_t index) {
      return slice(all, -1, index * size, (index + 1) * size);
    };
    const auto gate = [&](int64_t index, const Tensor& cell) {
      const Tensor x = part(sums, index);
      return activate(weights, 0,
                      weights.peepholes.defined() ? x + part(weights.peepholes, index) * cell : x);
    };
    const Tensor input = gate(0, old), forget = couples_gates_ ? 1 - input : gate(2, old);
    const Tensor cell = forget * old + input * activate(weights, 1, part(sums, 3));
    return {gate(1, cell) * weights.activations[2](cell), cell};
  }

  CellKind kind_;
  std::string direction_;
  int64_t hidden_;  // 0 if the weights alone say it
  double clip_;
  bool batch_first_, resets_last_, couples_gates_;
  bool is_usual_ = false;  // its settings are those of spool's own cell
  std::vector<Activation> activations_;
  size_t activations_each_ = 0;
};

Entry recurrent(std::string_view op, Arity arity, CellKind kind) {
  return {op, arity, [=](Binding& node) { return RecurrentLayer(node, kind); },
          "activations other than Relu, Sigmoid, Softplus and Tanh"};
}

}  // namespace

Entries recurrent_entries() {
  return {
      recurrent("GRU", {3, 6, 2}, CellKind::gru),
      recurrent("LSTM", {3, 8, 3}, CellKind::lstm),
      recurrent("RNN", {3, 6, 2}, CellKind::rnn),
  };
}

}  // namespace spool::detail::onnx::importing
