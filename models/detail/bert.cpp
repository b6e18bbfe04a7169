// BERT: attention in both directions, and a layer norm after each sum.
#include <spool/models/detail/architectures.h>

namespace spool::detail {
namespace {

// The oldest files have other names for a layer norm's parameters.
class GammaBetaNorm final : public nn::Layer {
 public:
  GammaBetaNorm(int64_t width, double eps)
      : gamma_(parameter("gamma", ones({width}))),
        beta_(parameter("beta", zeros({width}))),
        eps_(eps) {}
  Tensor forward(const Tensor& x) override {
    return layer_norm(x, value_of(gamma_), value_of(beta_), eps_);
  }

 private:
  Tensor gamma_, beta_;
  double eps_;
};

class Bert final : public TextArchitecture {
 public:
  explicit Bert(Assembly& assembly) {
    const JsonValue& config = assembly.config();
    config["position_embedding_type"].expect("absolute");
    config["is_decoder"].expect(false);
    config["add_cross_attention"].expect(false);
    layers = assembly.count_layers(config["num_hidden_layers"]);
    width = config["hidden_size"].integer();
    vocabulary = config["vocab_size"].integer();
    context = config["max_position_embeddings"].integer();
    features_ = head_features(width, config["num_attention_heads"]);
    activation_ = Assembly::activation(config["hidden_act"], "gelu");
    attention_dropout_ = config["attention_probs_dropout_prob"].number(0.1);
    const int64_t inner = config["intermediate_size"].integer();
    const double eps = config["layer_norm_eps"].number(1e-12);

    const auto norm = [&](const std::string& path) -> nn::Layer& {
      if (assembly.has(path + ".gamma")) return assembly.put(path, GammaBetaNorm(width, eps));
      return assembly.put(path, nn::LayerNorm(width, {.eps = eps}));
    };
    const std::string root = assembly.prefix_if_used("bert.");
    const auto table = [&](const std::string& name, int64_t count, EmbeddingOptions options = {}) {
      return &assembly.put(root + "embeddings." + name, nn::Embedding(count, width, options));
    };
    words_ =
        table("word_embeddings", vocabulary, {.padding_idx = config["pad_token_id"].integer(0, 0)});
    places_ = table("position_embeddings", context);
    segments_ = table("token_type_embeddings", config["type_vocab_size"].integer(2));
    first_norm_ = &norm(root + "embeddings.LayerNorm");
    drop_ = &assembly.dropout(root + "embeddings.dropout", config["hidden_dropout_prob"], 0.1);
    for (int64_t i = 0; i < layers; ++i) {
      const std::string at = fmt::format("{}encoder.layer.{}.", root, i);
      const auto dense = [&](const std::string& path, int64_t in, int64_t out) -> nn::Linear& {
        return assembly.put(at + path, nn::Linear(in, out));
      };
      blocks_.push_back(
          {dense("attention.self.query", width, width), dense("attention.self.key", width, width),
           dense("attention.self.value", width, width),
           dense("attention.output.dense", width, width), norm(at + "attention.output.LayerNorm"),
           dense("intermediate.dense", width, inner), dense("output.dense", inner, width),
           norm(at + "output.LayerNorm")});
    }
    for (const char* part :
         {"position_ids", "token_type_ids", "pooler", "cls", "classifier", "qa_outputs"})
      assembly.carry_along(part);
  }

  Tensor hidden_states(const Tokens& tokens) override {
    nn::Dropout& drop = *drop_;
    const double dropout = drop.is_training() ? attention_dropout_ : 0;
    Tensor x = cast((*words_)(tokens.ids), DType::f32) +
               (*segments_)(zeros_like(tokens.positions)) + (*places_)(tokens.positions);
    x = drop((*first_norm_)(x));
    for (const Block& block : blocks_) {
      const Tensor mixed = tokens.attend(0, block.query(x), block.key(x), block.value(x), features_,
                                         {.dropout = dropout});
      x = block.first_norm(x + drop(block.from_heads(mixed)));
      x = block.second_norm(x + drop(block.down(activation_(block.up(x)))));
    }
    return x;
  }

 private:
  struct Block {
    nn::Linear &query, &key, &value, &from_heads;
    nn::Layer& first_norm;
    nn::Linear &up, &down;
    nn::Layer& second_norm;
  };

  nn::Embedding *words_, *places_, *segments_;
  nn::Layer* first_norm_;
  nn::Dropout* drop_;
  std::vector<Block> blocks_;
  int64_t features_;
  Tensor (*activation_)(const Tensor&);
  double attention_dropout_;
};

}  // namespace

std::shared_ptr<TextArchitecture> make_bert(Assembly& assembly) {
  return std::make_shared<Bert>(assembly);
}

}  // namespace spool::detail
