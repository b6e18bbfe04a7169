// The networks of the `train` rows. Each function's defaults are the row's own sizes.
#pragma once

#include <spool/spool.h>

#include <memory>

namespace bench {

using namespace spool;

/// A network, and one random batch for it. The loss is `cross_entropy((*net)(x), labels)`.
struct Task {
  std::shared_ptr<nn::Layer> net;
  Tensor x;
  Tensor labels;
  /// The arithmetic of one step's matrix products, forward and backward. The data has no gradient.
  double flops;
};

struct PerceptronSizes {
  int64_t batch = 128, in = 784, first = 256, second = 128, classes = 10;
};

template <class Activation>
Task perceptron_task(PerceptronSizes s) {
  return {std::make_shared<nn::Sequential>(nn::Linear(s.in, s.first), Activation(),
                                           nn::Linear(s.first, s.second), Activation(),
                                           nn::Linear(s.second, s.classes)),
          randn({s.batch, s.in}), randint(0, s.classes, {s.batch}),
          2.0 * s.batch * (2 * s.in * s.first + 3 * s.second * (s.first + s.classes))};
}

inline Task mlp_task(PerceptronSizes s = {}) { return perceptron_task<nn::ReLU>(s); }

inline Task tiny_task(int64_t batch = 32, int64_t width = 16) {
  return perceptron_task<nn::Tanh>(
      {.batch = batch, .in = 2, .first = width, .second = width, .classes = 2});
}

struct CnnSizes {
  int64_t batch = 64, side = 28, first = 16, second = 32, kernel = 3;
  int64_t stride = 1;  ///< of the second convolution
};

inline Task cnn_task(CnnSizes s = {}) {
  const int64_t padding = s.kernel / 2;
  const int64_t inner_side = (s.side / 2 - 1) / s.stride + 1;
  const int64_t features = s.second * (inner_side / 2) * (inner_side / 2);
  const int64_t per_tap =
      2 * s.side * s.side * s.first + 3 * inner_side * inner_side * s.first * s.second;
  return {std::make_shared<nn::Sequential>(
              nn::Conv2d(1, s.first, s.kernel, {.padding = padding}), nn::ReLU(), nn::MaxPool2d(2),
              nn::Conv2d(s.first, s.second, s.kernel, {.stride = s.stride, .padding = padding}),
              nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(features, 10)),
          randn({s.batch, 1, s.side, s.side}), randint(0, 10, {s.batch}),
          2.0 * s.batch * (per_tap * s.kernel * s.kernel + 3 * features * 10)};
}

struct LstmSizes {
  int64_t batch = 32, steps = 32, in = 64, hidden = 128;
};

/// [time, batch, in] to the logits of the last step.
struct LstmClassifier : nn::Layer {
  nn::LSTM& lstm;
  nn::Linear& head;

  explicit LstmClassifier(LstmSizes s)
      : lstm(add("lstm", nn::LSTM(s.in, s.hidden))), head(add("head", nn::Linear(s.hidden, 10))) {}

  Tensor forward(const Tensor& x) override { return head(select(lstm(x), 0, -1)); }
};

inline Task lstm_task(LstmSizes s = {}) {
  // The first step's state is zero, and needs no product.
  const int64_t per_gate = 2 * s.steps * s.in + 3 * (s.steps - 1) * s.hidden;
  return {std::make_shared<LstmClassifier>(s), randn({s.steps, s.batch, s.in}),
          randint(0, 10, {s.batch}), 2.0 * s.batch * s.hidden * (4 * per_gate + 3 * 10)};
}

struct GptSizes {
  int64_t batch = 16, tokens = 64, width = 128, heads = 4, hidden = 512, blocks = 4, symbols = 256;
};

/// Tokens [batch, time] to the logits of each one's successor, [batch * time, symbols].
struct Gpt : nn::Layer {
  nn::Embedding& tokens;
  nn::Embedding& positions;
  nn::Sequential& blocks;
  nn::LayerNorm& norm;
  nn::Linear& head;

  explicit Gpt(GptSizes s)
      : tokens(add("tokens", nn::Embedding(s.symbols, s.width))),
        positions(add("positions", nn::Embedding(s.tokens, s.width))),
        blocks(add("blocks", nn::Sequential())),
        norm(add("norm", nn::LayerNorm(s.width))),
        head(add("head", nn::Linear(s.width, s.symbols))) {
    for (int64_t i = 0; i < s.blocks; ++i) {
      blocks.append(nn::TransformerEncoderLayer(s.width, s.heads,
                                                {.dim_feedforward = s.hidden,
                                                 .dropout = 0,
                                                 .activation = gelu,
                                                 .batch_first = true,
                                                 .norm_first = true,
                                                 .causal = true}));
    }
  }

  Tensor forward(const Tensor& text) override {
    return head(flatten(norm(blocks(tokens(text) + positions(arange(text.size(1))))), 0, 1));
  }
};

inline Task gpt_task(GptSizes s = {}) {
  // Causal attention needs half of the pairs, in each of its two products.
  const int64_t per_block = 4 * s.width + 2 * s.hidden + s.tokens + 1;
  return {std::make_shared<Gpt>(s), randint(0, s.symbols, {s.batch, s.tokens}),
          randint(0, s.symbols, {s.batch * s.tokens}),
          6.0 * s.batch * s.tokens * s.width * (s.blocks * per_block + s.symbols)};
}

}  // namespace bench
