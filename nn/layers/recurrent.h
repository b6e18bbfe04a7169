#pragma once

#include <spool/nn/module.h>

#include <string_view>
#include <vector>

namespace spool::detail::kernels {
enum class Cell : uint8_t;
}

namespace spool::nn {

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< dense inputs and outputs are [batch, time, features]
  double dropout = 0;        ///< between the layers, in training mode
  bool bidirectional = false;
};

/// Each is [layers * directions, batch, hidden]. In an initial state, undefined means zeros.
struct RecurrentState {
  Tensor hidden = {};
  Tensor cell = {};  ///< an LSTM's only
};

struct RecurrentResult {
  Tensor output;
  RecurrentState state;
};

/// What RNN, GRU and LSTM share. All parameters start uniform within 1 / sqrt(hidden).
///
/// The input is [time, batch, features], or [rows, features] with a LoD, whose last level is the
/// batch. The output is the last layer's hidden state at every step, in the same layout, with the
/// two directions side by side. A ragged batch is never padded, and costs by its rows.
class Recurrent : public Layer {
 public:
  Tensor forward(const Tensor& x) override { return run(x).output; }

  /// The output, and the state in which each sequence ends. An empty one keeps its initial state.
  RecurrentResult run(const Tensor& x, const RecurrentState& initial = {});

  /// One step, from [batch, features] to [batch, hidden]. Refused if there are two directions.
  RecurrentResult step(const Tensor& x, const RecurrentState& state = {});

 protected:
  Recurrent(detail::kernels::Cell cell, int64_t in, int64_t hidden, RecurrentOptions options);

 private:
  std::string_view name() const;
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }
  void check_input(const Tensor& x) const;
  RecurrentResult run_layers(Tensor x, const RecurrentState& initial, bool is_step = false) const;

  struct Weights {
    Tensor input, hidden, input_bias, hidden_bias;
  };

  detail::kernels::Cell cell_;
  int64_t in_;
  int64_t hidden_;
  RecurrentOptions options_;
  detail::SmallVector<Weights, 1> weights_;  ///< for each layer and direction
};

enum class Nonlinearity : uint8_t { tanh, relu };

/// h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)
struct RNN : Recurrent {
  RNN(int64_t in, int64_t hidden, RecurrentOptions options = {},
      Nonlinearity nonlinearity = Nonlinearity::tanh);
};

/// The weights hold the gates in the order reset, update, new.
struct GRU : Recurrent {
  GRU(int64_t in, int64_t hidden, RecurrentOptions options = {});
};

/// The weights hold the gates in the order input, forget, cell, output.
struct LSTM : Recurrent {
  LSTM(int64_t in, int64_t hidden, RecurrentOptions options = {});
};

}  // namespace spool::nn
