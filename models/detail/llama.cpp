// Llama: rotary positions, shared key heads, RMS norms and a gated hidden layer.
#include <spool/models/detail/architectures.h>

namespace spool::detail {
namespace {

// The settings of rope stand in one place or another, by the config's age.
double rope_base(const JsonValue& config) {
  for (const char* group : {"rope_scaling", "rope_parameters"}) {
    for (const char* key : {"rope_type", "type"}) config[group][key].expect("default");
    config[group]["partial_rotary_factor"].expect(1);
  }
  config["partial_rotary_factor"].expect(1);
  config["rope_interleaved"].expect(false);
  double base = config["rope_theta"].number(10000);
  for (const char* group : {"rope_parameters", "rope_scaling"}) {
    base = config[group]["rope_theta"].number(base);
    config[group].refuse_unread("");
  }
  return base;
}

class Llama final : public LanguageArchitecture {
 public:
  explicit Llama(Assembly& assembly) : base_(rope_base(assembly.config())) {
    const JsonValue& config = assembly.config();
    layers = assembly.count_layers(config["num_hidden_layers"]);
    width = config["hidden_size"].integer();
    vocabulary = config["vocab_size"].integer();
    context = config["max_position_embeddings"].integer(2048);
    const JsonValue heads = config["num_attention_heads"];
    features_ = config["head_dim"] ? config["head_dim"].integer() : head_features(width, heads);
    activation_ = Assembly::activation(config["hidden_act"], "silu");
    attention_dropout_ = config["attention_dropout"].number(0);
    const int64_t queries = features_ * heads.integer();
    const int64_t keys = features_ * config["num_key_value_heads"].integer(heads.integer());
    const int64_t inner = config["intermediate_size"].integer();

    const std::string root = assembly.prefix_if_used("model.");
    const auto norm = [&](const std::string& path) -> nn::RMSNorm& {
      return assembly.put(path, nn::RMSNorm(width, {.eps = config["rms_norm_eps"].number(1e-6)}));
    };
    EmbeddingOptions padded;
    if (const JsonValue pad = config["pad_token_id"])  // which may count from the end
      padded.padding_idx = (pad.integer({}, -vocabulary) + vocabulary) % vocabulary;
    nn::Embedding& words =
        assembly.put(root + "embed_tokens", nn::Embedding(vocabulary, width, padded));
    for (int64_t i = 0; i < layers; ++i) {
      const std::string at = fmt::format("{}layers.{}.", root, i);
      const auto dense = [&](const std::string& path, int64_t in, int64_t out) -> nn::Linear& {
        const bool bias =
            config[path.starts_with("mlp") ? "mlp_bias" : "attention_bias"].flag(false);
        return assembly.put(at + path, nn::Linear(in, out, {.bias = bias}));
      };
      blocks_.push_back(
          {norm(at + "input_layernorm"), dense("self_attn.q_proj", width, queries),
           dense("self_attn.k_proj", width, keys), dense("self_attn.v_proj", width, keys),
           dense("self_attn.o_proj", queries, width), norm(at + "post_attention_layernorm"),
           dense("mlp.gate_proj", width, inner), dense("mlp.up_proj", width, inner),
           dense("mlp.down_proj", inner, width)});
    }
    last_norm_ = &norm(root + "norm");
    add_head(assembly, words, false);
    assembly.carry_along("rotary_emb.inv_freq");
  }

  Tensor hidden_states(const Tokens& tokens) override {
    const Tensor positions = expand_dims(tokens.positions, 1);
    const auto turned = [&](const Tensor& x) {
      return rope(unflatten(x, 1, {x.size(1) / features_, features_}), positions, base_);
    };
    const double dropout = last_norm_->is_training() ? attention_dropout_ : 0;
    Tensor x = cast((*embedding)(tokens.ids), DType::f32);
    for (size_t i = 0; const Block& block : blocks_) {
      Tensor h = block.first_norm(x);
      x = x + block.from_heads(tokens.attend(i++, turned(block.query(h)), turned(block.key(h)),
                                             block.value(h), features_,
                                             {.causal = true, .dropout = dropout}));
      h = block.second_norm(x);
      x = x + block.down(activation_(block.gate(h)) * block.up(h));
    }
    return (*last_norm_)(x);
  }

 private:
  struct Block {
    nn::RMSNorm& first_norm;
    nn::Linear &query, &key, &value, &from_heads;
    nn::RMSNorm& second_norm;
    nn::Linear &gate, &up, &down;
  };

  double base_;
  std::vector<Block> blocks_;
  nn::RMSNorm* last_norm_;
  int64_t features_;
  Tensor (*activation_)(const Tensor&);
  double attention_dropout_;
};

}  // namespace

std::shared_ptr<LanguageArchitecture> make_llama(Assembly& assembly) {
  return std::make_shared<Llama>(assembly);
}

}  // namespace spool::detail
