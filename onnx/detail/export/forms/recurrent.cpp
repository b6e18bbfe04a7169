#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/ragged.h>
#include <spool/ops/sequences/detail/recurrent.h>

namespace spool::detail::exporting {
namespace {

struct SweepResult {
  Term output, state;
};

// One direction of one layer over x, which is [time, batch, features]. The call's other inputs are
// the state, which for an LSTM is the hidden and the cell state side by side, and the weights.
SweepResult sweep(Call& call, const Term& x, const Term& lengths, bool is_reversed) {
  const auto cell = static_cast<Cell>(call.whole(0));
  const int64_t hidden = call.fixed_size(3, 1);
  Attributes attributes = {{"hidden_size", hidden},
                           {"direction", std::string(is_reversed ? "reverse" : "forward")}};
  std::string_view op = "RNN";
  Ints gates = {0};  // spool's, in ONNX's order
  if (cell == Cell::lstm) {
    op = "LSTM";
    gates = {0, 3, 1, 2};
  } else if (cell == Cell::gru) {
    op = "GRU";
    gates = {1, 0, 2};
    attributes["linear_before_reset"] = 1;
  } else if (cell == Cell::relu) {
    attributes["activations"] = std::vector<std::string>{"Relu"};
  }
  const auto weights = [&](size_t input) {
    std::vector<Part> blocks;
    for (const int64_t gate : gates)
      blocks.emplace_back(sliced(call.in(input, x.dtype), 0, gate * hidden, (gate + 1) * hidden));
    return unsqueezed(joined(blocks), {0});
  };

  const Term state = call.in(1, x.dtype);
  const int64_t parts = cell == Cell::lstm ? 2 : 1;
  const Term steps = lengths.builder ? as(node("Max", {lengths, 1}), DType::i32) : Term{};
  std::vector<Part> inputs = {x, weights(2), weights(3), joined({weights(4), weights(5)}, 1),
                              steps};
  for (int64_t i = 0; i < parts; ++i)
    inputs.emplace_back(unsqueezed(sliced(state, 1, i * hidden, (i + 1) * hidden), {0}));
  const std::vector<Term> results = nodes(op, inputs, parts + 1, std::move(attributes));

  Term last = squeezed(joined({results.begin() + 1, results.end()}, 2), {0});
  if (lengths.builder) last = choice(column(is_equal(lengths, 0), 2), state, last);
  return {squeezed(results[0], {1}), last};
}

std::vector<Term> sweep_form(Call& call) {
  const Term x = call.in(0, call.dtype());
  if (!call.is_ragged(0)) {
    const auto [output, state] = sweep(call, x, {}, call.flag(1));
    return {output, state};
  }
  const Term offsets = call.offsets_of(0), lengths = lengths_of(offsets);
  const Term steps = up_to(node("Max", {largest_of(lengths), 1}));
  const Term picks = column(steps, 2) + starts_of(offsets);
  const auto [output, state] =
      sweep(call, rows_or(x, picks, picks < ends_of(offsets), 0), lengths, call.flag(1));
  return {unpadded(node("Transpose", {output}, {{"perm", Ints{1, 0, 2}}}), offsets), state};
}

// The Operator itself, whose rows lie step by step.
std::vector<Term> recurrence_form(Call& call) {
  // With one more step, which is empty, since a runtime needs at least one.
  const Term steps = joined({call.offsets(), sliced(call.offsets(), 0, -1, to_end)});
  const Term picks = column(starts_of(steps), 2) + up_to(size_of(call.in(1), 0));
  const Term is_running = picks < column(ends_of(steps), 2);
  const Term lengths = reduced("ReduceSum", as(is_running, DType::i64), {0}, false);
  const auto [output, state] =
      sweep(call, rows_or(call.in(0), picks, is_running, 0), lengths, false);
  return {unpadded(output, steps), state};
}

}  // namespace

std::vector<Form> recurrent_forms() {
  return {{{"Sweep"}, sweep_form}, {{"RNN", "GRU", "LSTM"}, recurrence_form}};
}

}  // namespace spool::detail::exporting
