#include <cmath>

#include "support/fixtures.h"

namespace {

// Checks a call on LoD tensors against the same call on each sequence, as a dense batch of one.
void check_block_by_sequence(nn::Module& module, const Function& call, const Inputs& in) {
  module.to(DType::f64);
  std::vector<Inputs> alone(in[0].lod().sequences());
  for (const Tensor& x : in) {
    const std::vector<Tensor> parts = split(x, x.lod().lengths().back());
    for (size_t i = 0; i < parts.size(); ++i) alone[i].push_back(expand_dims(parts[i], 1));
  }
  Inputs outputs;
  for (const Inputs& sequence : alone) outputs.push_back(squeeze(call(sequence), 1));
  const Tensor expected = concat(outputs);
  const Tensor actual = call(in);
  CHECK(actual.lod() == in[0].lod());
  CHECK(near(actual, expected, 1e-11));

  Inputs leaves = module.parameters();
  leaves.append(in);
  const BackwardOptions options = {.seed = randn_like(expected)};
  const std::vector<Tensor> wanted = grad(expected, leaves, options);
  const std::vector<Tensor> grads = grad(actual, leaves, options);
  for (size_t i = 0; i < grads.size(); ++i) CHECK(near(grads[i], wanted[i], 1e-10));
}

}  // namespace

TEST_CASE("MultiheadAttention agrees with PyTorch") {
  agrees_with_pytorch(nn::MultiheadAttention(4, 2), load_fixture("attention", "self"));
  agrees_with_pytorch(nn::MultiheadAttention(4, 2, {.bias = false, .causal = true}),
                      load_fixture("attention", "causal"));
  const auto check_cross = [](const std::string& name, nn::MultiheadAttention layer) {
    INFO(name);
    agrees_with_pytorch(layer, load_fixture("attention", name), [&](const Inputs& in) {
      return layer(in[0], in[1], in[2], expand_dims(in[3], {1, 2}));
    });
  };
  check_cross("cross", {4, 2, {.batch_first = true}});
  check_cross("widths", {4, 2, {.kdim = 3, .vdim = 5, .batch_first = true}});
}

TEST_CASE("the transformer block agrees with PyTorch") {
  nn::TransformerEncoderLayer post_norm(4, 2, {.dim_feedforward = 5});
  post_norm.eval();
  agrees_with_pytorch(std::move(post_norm), load_fixture("attention", "post_norm"));
  agrees_with_pytorch(nn::TransformerEncoderLayer(4, 2,
                                                  {.dim_feedforward = 5,
                                                   .dropout = 0,
                                                   .activation = gelu,
                                                   .batch_first = true,
                                                   .norm_first = true,
                                                   .causal = true}),
                      load_fixture("attention", "pre_norm"));
  nn::TransformerEncoderLayer unbiased(
      4, 1, {.dim_feedforward = 5, .dropout = 0, .layer_norm_eps = 0.1, .bias = false});
  agrees_with_pytorch(unbiased, load_fixture("attention", "unbiased"), [&](const Inputs& in) {
    return unbiased(in[0], expand_dims(in[1], {1, 2}));
  });
}

TEST_CASE("the attention modules give a LoD batch what they give its sequences one at a time") {
  const bool causal = GENERATE(false, true);
  const Tensor x = with_lod(variable({9, 6}), Lod::from_lengths({{3, 2}, {3, 0, 1, 5, 0}}));
  const Tensor memory = with_lod(variable({8, 6}), Lod::from_lengths({{2, 4, 0, 2, 0}}));
  nn::MultiheadAttention cross(6, 3, {.causal = causal});
  check_block_by_sequence(cross, [&](const Inputs& in) { return cross(in[0], in[1], in[1]); },
                          {x, memory});
  nn::TransformerEncoderLayer block(6, 2, {.dim_feedforward = 7, .dropout = 0, .causal = causal});
  check_block_by_sequence(block, [&](const Inputs& in) { return block(in[0]); }, {x});
}

TEST_CASE("the attention modules drop out in training mode only, with right derivatives") {
  const Tensor x = variable({5, 2, 4});
  const auto check = [&](nn::Layer&& layer) {
    CHECK_FALSE(same(layer(x), layer(x)));
    CHECK(gradcheck([&](const Inputs& in) { return layer(in[0]); }, {x}, {.order = 2}));
    layer.eval();
    CHECK(same(layer(x), layer(x)));
  };
  check(nn::MultiheadAttention(4, 2, {.dropout = 0.3}));
  check(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 6, .activation = gelu}));
}

TEST_CASE("MultiheadAttention starts with Xavier's weights and no biases") {
  const nn::MultiheadAttention layer(96, 4);
  CHECK(std::abs(max(abs(layer.in_proj_weight)).item<double>() - 0.125) < 1e-3);
  CHECK(same(layer.in_proj_bias, zeros({288})));
  CHECK(same(layer.out_proj.bias, zeros({96})));
}

TEST_CASE("the attention modules refuse what does not fit, and name it") {
  nn::MultiheadAttention layer(4, 2);
  const Tensor x = ones({3, 2, 4});
  const Tensor rows = with_lod(ones({3, 4}), Lod::from_lengths({{3}}));
  CHECK(refuses<ShapeError>([] { nn::MultiheadAttention(10, 3); }, {"10 features", "3 heads"}));
  CHECK(refuses<ShapeError>([] { nn::TransformerEncoderLayer(4, 0); }, {"0 heads"}));
  CHECK(refuses<ShapeError>([] { nn::MultiheadAttention(4, 2, {.kdim = -1}); }, {"kdim", "-1"}));
  CHECK(refuses<ValueError>([] { nn::TransformerEncoderLayer(4, 2, {.dropout = 3}); }, {"3"}));
  CHECK(refuses<ValueError>([] { nn::TransformerEncoderLayer(4, 2, {.activation = nullptr}); }));
  CHECK(refuses<LodError>([&] { layer(ones({3, 4})); }, {"MultiheadAttention", "no LoD"}));
  CHECK(refuses<ShapeError>([&] { layer(ones({3, 2, 5})); }, {"[3, 2, 5]", "time, batch"}));
  CHECK(refuses<ShapeError>([&] { layer(x, ones({3, 1, 4}), ones({3, 1, 4})); }, {"[3, 1, 4]"}));
  CHECK(refuses<ShapeError>([&] { layer(x, x, ones({2, 2, 4})); }, {"[2, 2, 4]"}));
  CHECK(refuses<ShapeError>([&] { layer(rows, x, x); }, {"rows"}));
}
