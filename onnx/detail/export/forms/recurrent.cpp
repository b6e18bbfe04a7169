#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/ragged.h>
#include <spool/ops/sequences/detail/recurrent.h>

namespace spool::detail::exporting {
namespace {

struct SweepResult {
  Term output, state;
};

// One direction of one layer over x, which is [time, batch, features]. An LSTM's state is the
// hidden and the cell state side by side. The call's inputs from 2 on are the weights.
SweepResult sweep(Call& call, const Term& x, const Term& state, const Term& lengths,
                  bool is_reversed) {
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

// ONNX's layers take a padded batch. So that a few long sequences do not pad all the others, they
// go in groups by their lengths: down to a quarter of the longest, to a sixteenth, and so on.
std::vector<Term> ragged_sweep(Call& call, const Term& x, const Term& state) {
  constexpr int groups = 4, ratio = 4;
  // One more sequence, which is empty, is in each group, since a runtime needs at least one.
  const Term offsets = call.offsets_of(0), count = size_of(offsets, 0) - 1;
  const Term lengths = joined({lengths_of(offsets), Ints{0}}), numbers = up_to(count + 1);
  const Term states = joined({state, rows_like(state, 1, 0)});

  std::vector<Part> rows, lasts;
  // For each sequence, where its first row and its state lie among those, and its rows' distance.
  Term row_places = numbers, state_places = numbers, strides = numbers;
  Term rows_before = call.builder().number(0), states_before = rows_before;
  Term longest = largest_of(lengths);
  for (int group = 0; group < groups; ++group, longest = longest / ratio) {
    Term is_in = lengths < longest + 1;
    if (group + 1 < groups) is_in = node("And", {is_in, lengths > longest / ratio});
    const Term members =
        node("Compress", {numbers, node("Or", {is_in, is_equal(numbers, count)})}, {{"axis", 0}});
    const Term own = taken(lengths, members), size = size_of(members, 0);
    const Term steps = node("Max", {largest_of(own), 1}), times = column(up_to(steps), 2);
    const auto [output, last] =
        sweep(call, rows_or(x, times + taken(offsets, members), times < own, 0),
              taken(states, members), own, call.flag(1));
    rows.emplace_back(node("Flatten", {output}, {{"axis", 2}}));
    lasts.emplace_back(last);
    row_places = scattered(row_places, members, up_to(size) + rows_before, "none");
    state_places = scattered(state_places, members, up_to(size) + states_before, "none");
    strides = scattered(strides, members, node("Expand", {size, shape_of(members)}), "none");
    rows_before = rows_before + steps * size;
    states_before = states_before + size;
  }
  const Term owners = owners_of(offsets);
  return {taken(joined(rows),
                taken(row_places, owners) + positions_of(offsets) * taken(strides, owners)),
          taken(joined(lasts), starts_of(state_places))};
}

std::vector<Term> sweep_form(Call& call) {
  const Term x = call.in(0, call.dtype()), state = call.in(1, x.dtype);
  if (call.is_ragged(0)) return ragged_sweep(call, x, state);
  const auto [output, last] = sweep(call, x, state, {}, call.flag(1));
  return {output, last};
}

// The Operator itself, whose rows lie step by step.
std::vector<Term> recurrence_form(Call& call) {
  // With one more step, which is empty, since a runtime needs at least one.
  const Term steps = joined({call.offsets(), sliced(call.offsets(), 0, -1, to_end)});
  const Term picks = column(starts_of(steps), 2) + up_to(size_of(call.in(1), 0));
  const Term is_running = picks < column(ends_of(steps), 2);
  const Term lengths = reduced("ReduceSum", as(is_running, DType::i64), {0}, false);
  const auto [output, state] = sweep(call, rows_or(call.in(0), picks, is_running, 0),
                                     call.in(1, call.in(0).dtype), lengths, false);
  return {unpadded(output, steps), state};
}

}  // namespace

std::vector<Form> recurrent_forms() {
  return {{{"Sweep"}, sweep_form}, {{"RNN", "GRU", "LSTM"}, recurrence_form}};
}

}  // namespace spool::detail::exporting
