// GPT-2: learned positions, and a layer norm before each branch.
#include <spool/models/detail/architectures.h>

#include <cmath>

namespace spool::detail {
namespace {

class Gpt2 final : public LanguageArchitecture {
 public:
  explicit Gpt2(Assembly& assembly) {
    const JsonValue& config = assembly.config();
    config["add_cross_attention"].expect(false);
    layers = assembly.count_layers(config["n_layer"]);
    width = config["n_embd"].integer();
    vocabulary = config["vocab_size"].integer();
    context = config["n_positions"].integer();
    features_ = head_features(width, config["n_head"]);
    activation_ = Assembly::activation(config["activation_function"], "gelu_new");
    const int64_t inner = config["n_inner"].integer(4 * width);
    const double scale = config["scale_attn_weights"].flag(true) ? 1 / std::sqrt(features_) : 1;
    const bool scales_by_depth = config["scale_attn_by_inverse_layer_idx"].flag(false);

    const std::string root = assembly.root("transformer.");
    const auto norm = [&](const std::string& path) -> nn::LayerNorm& {
      return assembly.put(path,
                          nn::LayerNorm(width, {.eps = config["layer_norm_epsilon"].number(1e-5)}));
    };
    const auto dense = [&](const std::string& path, int64_t in, int64_t out) -> nn::Linear& {
      return assembly.put(path, nn::Linear(in, out, {.inputs_first = true}));
    };
    nn::Embedding& words = assembly.put(root + "wte", nn::Embedding(vocabulary, width));
    places_ = &assembly.put(root + "wpe", nn::Embedding(context, width));
    drop_ = &assembly.dropout(root + "drop", config["embd_pdrop"], 0.1);
    for (int64_t i = 0; i < layers; ++i) {
      const std::string at = fmt::format("{}h.{}.", root, i);
      blocks_.push_back({norm(at + "ln_1"), dense(at + "attn.c_attn", width, 3 * width),
                         dense(at + "attn.c_proj", width, width), norm(at + "ln_2"),
                         dense(at + "mlp.c_fc", width, inner),
                         dense(at + "mlp.c_proj", inner, width),
                         assembly.dropout(at + "dropout", config["resid_pdrop"], 0.1),
                         scales_by_depth ? scale / static_cast<double>(i + 1) : scale});
    }
    last_norm_ = &norm(root + "ln_f");
    add_head(assembly, words, true);
    attention_dropout_ = config["attn_pdrop"].number(0.1);
    assembly.carry_along("attn.bias");  // the causal mask
    assembly.carry_along("attn.masked_bias");
  }

  Tensor hidden_states(const Tokens& tokens) override {
    Tensor x = (*drop_)(cast((*embedding)(tokens.ids), DType::f32) + (*places_)(tokens.positions));
    const double dropout = drop_->is_training() ? attention_dropout_ : 0;
    for (size_t i = 0; const Block& block : blocks_) {
      const std::vector<Tensor> qkv = split(block.to_qkv(block.first_norm(x)), width, 1);
      const Tensor mixed =
          tokens.attend(i++, qkv[0], qkv[1], qkv[2], features_,
                        {.causal = true, .dropout = dropout, .scale = block.scale});
      x = x + block.drop(block.from_heads(mixed));
      x = x + block.drop(block.down(activation_(block.up(block.second_norm(x)))));
    }
    return (*last_norm_)(x);
  }

 private:
  struct Block {
    nn::LayerNorm& first_norm;
    nn::Linear &to_qkv, &from_heads;
    nn::LayerNorm& second_norm;
    nn::Linear &up, &down;
    nn::Dropout& drop;
    double scale;
  };

  nn::Embedding* places_;
  nn::Dropout* drop_;
  std::vector<Block> blocks_;
  nn::LayerNorm* last_norm_;
  int64_t features_;
  Tensor (*activation_)(const Tensor&);
  double attention_dropout_;
};

}  // namespace

std::shared_ptr<LanguageArchitecture> make_gpt2(Assembly& assembly) {
  return std::make_shared<Gpt2>(assembly);
}

}  // namespace spool::detail
