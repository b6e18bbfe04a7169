// Llama: rotary positions, shared key heads, RMS norms and a gated hidden layer. Qwen2 is the
// same, with some biases.
#include <spool/models/detail/architectures.h>

#include <numbers>

namespace spool::detail {
namespace {

// The angle by which each pair of features turns from one position to the next. The settings stand
// in one place or another, by the config's age.
Tensor rope_rates(const JsonValue& config, int64_t features) {
  const JsonValue newer = config["rope_parameters"], older = config["rope_scaling"];
  const auto setting = [&](const char* key) {
    const JsonValue other = newer[key];
    return older[key] ? older[key] : other;
  };
  const auto positive = [&](const JsonValue& value, std::optional<double> usual = {}) {
    if (!(value.number(usual) > 0)) value.refuse("must be above 0");
    return value.number(usual);
  };
  setting("partial_rotary_factor").expect(1);
  config["partial_rotary_factor"].expect(1);
  config["rope_interleaved"].expect(false);
  const JsonValue named = setting("type"),
                  kind = setting("rope_type") ? setting("rope_type") : named;
  const double base = positive(setting("rope_theta"), positive(config["rope_theta"], 10000));

  const UseDevice host{Device()};
  Tensor rates = pow(base, arange(0, features - 1, 2, DType::f64) / -features);
  if (kind.text("") == "linear") {
    rates = rates / positive(setting("factor"));
  } else if (kind.text("") == "llama3") {
    // Pairs that turn often within the first context stay, slow ones slow down, and the rest blend.
    const double low = positive(setting("low_freq_factor")),
                 high = setting("high_freq_factor").number();
    if (!(high > low)) setting("high_freq_factor").refuse("must be above low_freq_factor");
    const Tensor turns =
        rates * positive(setting("original_max_position_embeddings")) / (2 * std::numbers::pi);
    rates =
        lerp(rates / positive(setting("factor")), rates, clamp((turns - low) / (high - low), 0, 1));
  } else {
    kind.expect("default");
  }
  newer.refuse_unread("");
  older.refuse_unread("");
  return rates;
}

void require_full_attention(const JsonValue& config) {
  config["use_sliding_window"].expect(false);
  config["use_mrope"].expect(false);
  for (const JsonValue& kind : config["layer_types"].list()) kind.expect("full_attention");
  for (const char* unused : {"sliding_window", "max_window_layers"}) config[unused].integer(0, 0);
}

class Llama final : public LanguageArchitecture {
 public:
  explicit Llama(Assembly& assembly) {
    const JsonValue& config = assembly.config();
    const bool is_qwen = config["model_type"].text() == "qwen2";
    if (is_qwen) require_full_attention(config);
    layers = assembly.count_layers(config["num_hidden_layers"]);
    width = config["hidden_size"].integer();
    vocabulary = config["vocab_size"].integer();
    context = config["max_position_embeddings"].integer(is_qwen ? 32768 : 2048);
    const JsonValue heads = config["num_attention_heads"];
    features_ = config["head_dim"] ? config["head_dim"].integer() : head_features(width, heads);
    constexpr int64_t most_features = 1 << 16;
    if (features_ > most_features)
      config["head_dim"].refuse(
          fmt::format("is {}, and the limit is {}", features_, most_features));
    rates_ = rope_rates(config, features_);
    activation_ = Assembly::activation(config["hidden_act"], "silu");
    attention_dropout_ = config["attention_dropout"].number(0);
    const int64_t queries = features_ * heads.integer();
    const int64_t keys = features_ * config["num_key_value_heads"].integer(heads.integer());
    const int64_t inner = config["intermediate_size"].integer();

    const std::string root = assembly.root("model.");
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
            is_qwen ? path.starts_with("self_attn") && !path.ends_with("o_proj")
                    : config[path.starts_with("mlp") ? "mlp_bias" : "attention_bias"].flag(false);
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
      return rope(unflatten(x, 1, {x.size(1) / features_, features_}), positions, rates_);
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

  Tensor rates_;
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
