#include <cmath>

#include "support/fixtures.h"
#include "support/ragged.h"

namespace {

Tensor all_of_result(const nn::RecurrentResult& result) {
  Inputs parts = {flatten(result.output), flatten(result.state.hidden)};
  if (result.state.cell.defined()) parts.push_back(flatten(result.state.cell));
  return concat(parts);
}

// Calls `body` with a float64 RNN, GRU and LSTM.
void for_each_cell(int64_t in, int64_t hidden, nn::RecurrentOptions options,
                   const std::function<void(nn::Recurrent&)>& body) {
  const auto call = [&](const char* name, nn::Recurrent&& layer) {
    INFO(name);
    layer.to(DType::f64);
    body(layer);
  };
  call("RNN", nn::RNN(in, hidden, options));
  call("GRU", nn::GRU(in, hidden, options));
  call("LSTM", nn::LSTM(in, hidden, options));
}

// A state of leaves in the shape of `model`.
nn::RecurrentState state_like(const nn::RecurrentState& model) {
  return {variable(model.hidden.shape()),
          model.cell.defined() ? variable(model.cell.shape()) : Tensor()};
}

Inputs leaves_of_run(const nn::Recurrent& layer, const Tensor& x, const nn::RecurrentState& state) {
  Inputs leaves = layer.parameters();
  for (const Tensor& leaf : {x, state.hidden, state.cell}) {
    if (leaf.defined()) leaves.push_back(leaf);
  }
  return leaves;
}

}  // namespace

TEST_CASE("RNN, GRU and LSTM agree with PyTorch, dense and ragged") {
  const auto check = [](const std::string& name, nn::Recurrent&& layer) {
    INFO(name);
    agrees_with_pytorch(layer, load_fixture("recurrent", name), [&](const Inputs& in) {
      const Tensor x =
          in[0].rank() == 2 ? with_lod(in[0], Lod::from_lengths({{2, 5, 1, 4}})) : in[0];
      return all_of_result(layer.run(x, {in[1], in.size() == 3 ? in[2] : Tensor()}));
    });
  };
  const nn::RecurrentOptions deep = {.num_layers = 2, .bidirectional = true};
  check("rnn", nn::RNN(3, 2, deep));
  check("rnn_relu", nn::RNN(3, 2, {}, nn::Nonlinearity::relu));
  check("gru", nn::GRU(3, 2, {.bias = false, .batch_first = true}));
  check("gru_ragged", nn::GRU(3, 2, deep));
  check("lstm", nn::LSTM(3, 2, deep));
  check("lstm_ragged", nn::LSTM(3, 2, deep));
}

TEST_CASE("a ragged recurrence equals its sequences taken one at a time") {
  for_each_cell(3, 5, {.num_layers = 2, .bidirectional = true}, [](nn::Recurrent& layer) {
    const Tensor x = ragged_variable({{3, 0, 4}, {0, 3, 6, 0, 1, 3, 0}}, {3});
    const nn::RecurrentState initial = state_like(layer.run(x).state);
    const nn::RecurrentResult batch = layer.run(x, initial);
    CHECK(batch.output.lod() == x.lod());

    Inputs hidden;
    Inputs cells;
    const Tensor output = map_sequences(x, [&](const Tensor& rows) {
      const auto own = [i = std::ssize(hidden)](const Tensor& all) {
        return all.defined() ? slice(all, 1, i, i + 1) : all;
      };
      const auto [y, state] =
          layer.run(expand_dims(rows, 1), {own(initial.hidden), own(initial.cell)});
      hidden.push_back(state.hidden);
      if (state.cell.defined()) cells.push_back(state.cell);
      return squeeze(y, 1);
    });
    const nn::RecurrentState state = {concat(hidden, 1),
                                      cells.empty() ? Tensor() : concat(cells, 1)};
    CHECK(same(select(batch.state.hidden, 1, 3), select(initial.hidden, 1, 3)));
    check_same_with_gradients(all_of_result(batch), all_of_result({output, state}),
                              leaves_of_run(layer, x, initial));
  });
}

TEST_CASE("single steps add up to a whole run, on every instruction set") {
  // The sizes leave a part of a vector, of a panel and of a tile over.
  for_each_cell(4, 37, {.num_layers = 2}, [](nn::Recurrent& layer) {
    on_every_instruction_set([&] {
      for (const int64_t batch : {1, 7, 11, 14}) {
        const Tensor x = variable({5, batch, 4});
        nn::RecurrentState state;
        Inputs outputs;
        for (const Tensor& row : unbind(x)) {
          const nn::RecurrentResult next = layer.step(row, state);
          outputs.push_back(next.output);
          state = next.state;
        }
        check_same_with_gradients(all_of_result(layer.run(x)),
                                  all_of_result({stack(outputs), state}),
                                  leaves_of_run(layer, x, {}));
      }
    });
  });
}

TEST_CASE(
    "a wide ragged recurrence has the same results fused, in ops, in float32 and on threads") {
  const std::vector<int64_t> lengths = randint(0, 9, {40}).to_vector<int64_t>();
  for_each_cell(6, 67, {}, [&](nn::Recurrent& layer) {
    const Tensor x = ragged_variable({lengths}, {6});
    const Tensor seed = randn(all_of_result(layer.run(x)).shape(), DType::f64);
    const auto results = [&](DType dtype, bool create_graph) {
      layer.to(dtype);
      const Tensor y = all_of_result(layer.run(cast(x, dtype)));
      std::vector<Tensor> all =
          grad(y, leaves_of_run(layer, x, {}), {.seed = seed, .create_graph = create_graph});
      all.push_back(y);
      return all;
    };
    const std::vector<Tensor> expected = results(DType::f64, true);
    for (const DType dtype : {DType::f64, DType::f32}) {
      const std::vector<Tensor> fused = results(dtype, false);
      for (size_t i = 0; i < fused.size(); ++i)
        CHECK(near(cast(fused[i], DType::f64), expected[i], dtype == DType::f64 ? 1e-10 : 1e-4));
    }
    CHECK(same_on_any_threads([&] { return results(DType::f32, false); }));
    const Tensor recorded = layer(cast(x, DType::f32));
    const NoGrad no_grad;
    CHECK(same(layer(cast(x, DType::f32)), recorded));
  });
}

TEST_CASE("float32 gates are accurate from tiny to infinite arguments, and pass a NaN on") {
  const Tensor sizes = concat({exp(linspace(-60, 6, 500)), linspace(0, 9, 500)});
  const Tensor x = reshape(concat({sizes, -sizes, tensor({INFINITY, -INFINITY, NAN})}), {-1, 1});
  const Tensor wide = cast(x, DType::f64);
  const auto weights = [](const Tensor& input) {
    return TensorMap{{"weight_ih_l0", input}, {"weight_hh_l0", zeros_like(input)}};
  };
  nn::RNN rnn(1, 1, {.bias = false});
  rnn.load_state_dict(weights(ones({1, 1})));
  nn::LSTM lstm(1, 1, {.bias = false});
  lstm.load_state_dict(weights(ones({4, 1})));
  on_every_instruction_set([&] {
    const Tensor scale = maximum(abs(tanh(wide)), 1e-30);
    CHECK(near(rnn.step(x).output / scale, tanh(wide) / scale, 4e-7));
    CHECK(near(cast(lstm.step(x).output, DType::f64),
               sigmoid(wide) * tanh(sigmoid(wide) * tanh(wide)), 4e-7));
  });
}

TEST_CASE("a recurrence that is fed its own final state is differentiable twice") {
  for_each_cell(2, 2, {.bidirectional = true}, [](nn::Recurrent& layer) {
    const Tensor x = ragged_variable({{2, 0, 3}}, {2});
    const auto twice = [&] { return all_of_result(layer.run(x, layer.run(x).state)); };
    const GradcheckReport report =
        gradcheck(twice, leaves_of_run(layer, x, {}), {.order = 2, .max_elements = 4});
    INFO(report);
    CHECK(report);
  });
}

TEST_CASE("a recurrence takes batches without rows") {
  nn::LSTM lstm(3, 2);
  for (const Tensor& x : {variable({0, 4, 3}), variable({4, 0, 3}), ragged_variable({{0, 0}}, {3}),
                          ragged_variable({std::vector<int64_t>()}, {3})}) {
    const Tensor y = lstm(x);
    CHECK(y.shape() == x.shape().with_size(-1, 2));
    CHECK(y.lod() == x.lod());
    CHECK(same(grad(sum(y), lstm.parameters())[1], zeros({8, 2})));
  }
}

TEST_CASE("a ragged batch costs an LSTM under a tenth of the padded batch's memory") {
  std::vector<int64_t> lengths(64, 3);
  lengths[20] = 200;
  nn::LSTM lstm(8, 16);
  const auto peak = [&](const Tensor& x) {
    const int64_t before = live_bytes();
    reset_peak_memory();
    sum(lstm(x)).backward();
    return memory_use().peak - before;
  };
  const Tensor x = ragged_variable({lengths}, {8}, DType::f32).detach();
  CHECK(10 * peak(x) < peak(transpose(sequence_pad(x), 0, 1)));
}

TEST_CASE("dropout acts between recurrent layers, in training only") {
  const Tensor x = randn({4, 3, 2});
  nn::GRU single(2, 8, {.dropout = 0.5});
  CHECK(same(single(x), single(x)));
  nn::GRU stacked(2, 8, {.num_layers = 2, .dropout = 0.5});
  CHECK_FALSE(same(stacked(x), stacked(x)));
  stacked.eval();
  CHECK(same(stacked(x), stacked(x)));
}

TEST_CASE("recurrent parameters start uniform within one over the root of the hidden size") {
  for (const Tensor& parameter : nn::LSTM(7, 100).parameters()) {
    CHECK(max(parameter).item<double>() > 0.09);
    CHECK(min(parameter).item<double>() < -0.09);
    CHECK(max(abs(parameter)).item<double>() <= 0.1);
  }
}

TEST_CASE("a recurrence refuses what does not fit, and says what would") {
  nn::LSTM lstm(3, 2);
  const Tensor x = zeros({5, 4, 3});
  CHECK(refuses<LodError>([&] { lstm(zeros({5, 3})); }, {"LSTM", "[5, 3]", "with_lod"}));
  CHECK(refuses<ShapeError>([&] { lstm(zeros({5, 4, 2})); }, {"[5, 4, 2]", "[time, batch, 3]"}));
  CHECK(refuses<ShapeError>([&] { lstm(ragged_variable({{2}}, {4, 3})); }, {"[rows, 3]"}));
  CHECK(refuses<ShapeError>([&] { lstm.run(x, {zeros({4, 2})}); }, {"[4, 2]", "[1, 4, 2]"}));
  CHECK(refuses<ShapeError>([&] { lstm.step(x); }, {"[5, 4, 3]", "[batch, 3]"}));
  CHECK(refuses<ValueError>([&] { nn::GRU(3, 2).run(x, {.cell = zeros({1, 4, 2})}); }, {"cell"}));
  CHECK(refuses<ValueError>([&] { nn::GRU(3, 2, {.bidirectional = true}).step(zeros({4, 3})); },
                            {"GRU", "run()"}));
  CHECK(refuses<ShapeError>([] { nn::RNN(3, 0); }, {"RNN", "3 and 0"}));
  CHECK(refuses<ValueError>([] { nn::RNN(3, 2, {.dropout = 2}); }, {"RNN", "2"}));
}
