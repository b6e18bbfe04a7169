// Each module, exported and run at other sizes.
#include "onnx/exports.h"

namespace {

using Names = std::vector<std::string>;

// Fresh norms would hide a weight, a bias or a statistic that was left out.
void unsettle(nn::Module& module) {
  const NoGrad untracked;
  for (auto& [name, value] : module.state_dict()) {
    if (is_floating(value.dtype())) Tensor(value).assign(value + 0.3 * rand(value.shape()));
  }
}

void check_layer_on(nn::Layer&& layer, const Inputs& cases, const Names& axes = {"batch"}) {
  const std::string text = fmt::format("{}", layer),
                    name = text.substr(0, text.find_first_of(" ("));
  INFO(text);
  unsettle(layer);
  const TemporaryFolder folder;
  const std::string path = folder.path("model.onnx");
  REQUIRE_NOTHROW(
      onnx::save(path, layer, cases[0], {.free_axes = {axes}, .largest_size = quickly_up_to(40)}));
  CHECK(layer.is_training());
  layer.eval();
  std::vector<Inputs> lists;
  for (const Tensor& x : cases) lists.push_back({x});
  check_file(path, name, [&](Inputs x) { return std::vector{layer(x[0])}; }, lists);
}

void check_on_rows(nn::Layer&& layer) {
  check_layer_on(std::move(layer), {randn({3, 4}), randn({10, 4}), randn({1, 4})});
}

void check_on_signals(nn::Layer&& layer) {
  check_layer_on(std::move(layer), {randn({2, 4, 9}), randn({5, 4, 22}), randn({1, 4, 7})},
                 {"batch", "", "time"});
}

void check_on_pictures(nn::Layer&& layer) {
  check_layer_on(std::move(layer),
                 {randn({2, 4, 8, 9}), randn({3, 4, 13, 20}), randn({1, 4, 6, 7})},
                 {"batch", "", "height", "width"});
}

// `make` is called twice: for a dense batch, and for a ragged one.
void check_on_texts(const auto& make) {
  check_layer_on(make(), {randn({3, 5, 4}), randn({7, 12, 4}), randn({1, 1, 4})}, {"a", "b"});
  check_layer_on(make(), {ragged_rows({2, 4, 1}, 4), ragged_rows({0, 9, 1, 0, 3, 3, 0}, 4),
                          ragged_rows({1}, 4)});
}

}  // namespace

TEST_CASE("dense layers, activations and norms are exported", "[onnx-exports]") {
  check_on_rows(nn::Sequential(nn::Linear(4, 8), nn::ReLU(), nn::Dropout(0.5), nn::Linear(8, 6),
                               nn::Tanh(), nn::Linear(6, 3, {.bias = false}), nn::Softmax(1)));
  check_on_rows(nn::Sequential(nn::GELU(), nn::SiLU(), nn::ELU(0.5), nn::LeakyReLU(0.1),
                               nn::PReLU(4), nn::Softplus(), nn::Sigmoid(), nn::LogSoftmax(-1)));
  check_on_rows(nn::Identity());
  check_on_rows(nn::Sequential(nn::Unflatten(1, {2, 2}), nn::LayerNorm({2, 2}), nn::Flatten()));
  check_on_rows(nn::Lambda([](const Tensor& x) { return x * x; }));
  check_on_rows(nn::LayerNorm(4, {.elementwise_affine = false}));
  check_on_rows(nn::RMSNorm(4));
  check_on_rows(nn::BatchNorm1d(4));
  check_on_signals(nn::BatchNorm1d(4, {.affine = false}));
  check_on_pictures(nn::BatchNorm2d(4));
  check_on_pictures(nn::BatchNorm2d(4, {.track_running_stats = false}));
  check_on_pictures(nn::GroupNorm(2, 4));
  check_on_pictures(nn::InstanceNorm(4));
  check_on_pictures(nn::Sequential(nn::Dropout2d(0.5), nn::PReLU(4)));
  check_layer_on(nn::Sequential(nn::Embedding(9, 4), nn::Linear(4, 2)),
                 {randint(0, 9, {2, 3}), randint(0, 9, {5, 8})}, {"batch", "time"});
}

TEST_CASE("functions attached to parameters are exported", "[onnx-exports]") {
  nn::Linear normed(4, 3), spectral(4, 3), adapted(4, 3);
  nn::weight_norm(normed);
  nn::spectral_norm(spectral);
  nn::add_lora(adapted, {"weight"}, {.rank = 2});
  for (nn::Linear* layer : {&normed, &spectral, &adapted}) check_on_rows(std::move(*layer));
}

TEST_CASE("convolutions and pools are exported", "[onnx-exports]") {
  check_on_signals(nn::Conv1d(4, 6, 3, {.stride = 2, .padding = 1, .groups = 2}));
  check_on_signals(nn::ConvTranspose1d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1}));
  check_on_pictures(nn::Conv2d(4, 3, {3, 2}, {.stride = {1, 2}, .padding = {2, 0}, .dilation = 2}));
  check_on_pictures(
      nn::ConvTranspose2d(4, 6, 3, {.stride = {3, 2}, .output_padding = {2, 0}, .groups = 2}));
  for (const bool ceil_mode : {false, true}) {
    for (const int64_t kernel : {2, 3}) {
      for (const int64_t stride : {1, 2, 3, 4}) {
        const Pool2dOptions options = {.stride = stride, .padding = {1, 0}, .ceil_mode = ceil_mode};
        check_on_pictures(nn::MaxPool2d(kernel, options));
        check_on_pictures(nn::AvgPool2d(kernel, options));
      }
    }
    check_on_signals(nn::MaxPool1d(3, {.stride = 2, .padding = 1, .ceil_mode = ceil_mode}));
    check_on_signals(nn::AvgPool1d(2, {.ceil_mode = ceil_mode}));
  }
  check_on_signals(nn::AdaptiveAvgPool1d(4));
  check_on_signals(nn::GlobalAvgPool1d());
  check_on_pictures(nn::AdaptiveAvgPool2d({3, 5}));
  check_on_pictures(nn::Sequential(nn::AdaptiveAvgPool2d(1), nn::Flatten()));
  check_on_pictures(nn::GlobalAvgPool2d());
  check_on_pictures(nn::Upsample({2, 3}));
  check_on_pictures(nn::Upsample(2, {.mode = Interpolation::bilinear}));
  check_on_pictures(nn::Upsample(2, {.mode = Interpolation::bicubic, .align_corners = true}));
}

TEST_CASE("recurrent layers are exported, dense and ragged", "[onnx-exports]") {
  const nn::RecurrentOptions deep = {.num_layers = 2, .batch_first = true, .bidirectional = true};
  for (const nn::RecurrentOptions options : {deep, {.bias = false}}) {
    check_on_texts([&] { return nn::RNN(4, 3, options); });
    check_on_texts([&] { return nn::RNN(4, 3, options, nn::Nonlinearity::relu); });
    check_on_texts([&] { return nn::GRU(4, 3, options); });
    check_on_texts([&] { return nn::LSTM(4, 3, options); });
  }
}

TEST_CASE("a recurrent layer's state goes in and out", "[onnx-exports]") {
  nn::LSTM lstm(4, 3, {.bidirectional = true});
  const auto at = [](const std::vector<int64_t>& lengths) {
    const Shape state = {2, std::ssize(lengths), 3};
    return Inputs{ragged_rows(lengths, 4), randn(state), randn(state)};
  };
  check_export("LSTM with state",
               [&](Inputs x) {
                 const auto [output, state] = lstm.run(x[0], {x[1], x[2]});
                 return std::vector{output, state.hidden, state.cell};
               },
               {at({2, 4, 1}), at({3, 0, 8, 1, 0})}, {.free_axes = {{"n"}, {"", "n"}, {"", "n"}}});
}

TEST_CASE("attention and transformers are exported, dense and ragged", "[onnx-exports]") {
  for (const bool causal : {false, true}) {
    check_on_texts(
        [&] { return nn::MultiheadAttention(4, 2, {.dropout = 0.5, .causal = causal}); });
    check_on_texts([&] {
      return nn::TransformerEncoderLayer(
          4, 2,
          {.dim_feedforward = 6, .batch_first = true, .norm_first = causal, .causal = causal});
    });
  }
  nn::TransformerDecoderLayer decoder(4, 2,
                                      {.dim_feedforward = 6, .batch_first = true, .causal = true});
  decoder.eval();
  const auto at = [](int64_t batch, int64_t time, int64_t source) {
    return Inputs{randn({batch, time, 4}), randn({batch, source, 4}),
                  rand({batch, 1, 1, source}) > 0.4};
  };
  check_export(
      "TransformerDecoderLayer", [&](Inputs x) { return decoder(x[0], x[1], {}, x[2]); },
      {at(2, 3, 3), at(5, 9, 4), at(1, 1, 1)},
      {.free_axes = {{"batch", "time"}, {"batch", "source"}, {"batch", "", "", "source"}}});
  check_export("TransformerDecoderLayer", [&](Inputs x) { return decoder(x[0], x[1]); },
               {{ragged_rows({2, 3}, 4), ragged_rows({4, 1}, 4)},
                {ragged_rows({1, 0, 6}, 4), ragged_rows({0, 2, 3}, 4)}});
}
