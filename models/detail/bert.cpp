// BERT: attention in both directions, and a layer norm after each sum. RoBERTa numbers its
// positions from further on, and DistilBERT has no segments and other names.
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

// The keys of a config, and the paths in a layer.
struct BertNames {
  const char *layers, *width, *heads, *inner, *activation, *dropout, *attention_dropout,
      *head_dropout;
  const char *stack, *query, *key, *value, *from_heads, *first_norm, *up, *down, *second_norm;
};
constexpr BertNames usual_names = {"num_hidden_layers",
                                   "hidden_size",
                                   "num_attention_heads",
                                   "intermediate_size",
                                   "hidden_act",
                                   "hidden_dropout_prob",
                                   "attention_probs_dropout_prob",
                                   "classifier_dropout",
                                   "encoder",
                                   "attention.self.query",
                                   "attention.self.key",
                                   "attention.self.value",
                                   "attention.output.dense",
                                   "attention.output.LayerNorm",
                                   "intermediate.dense",
                                   "output.dense",
                                   "output.LayerNorm"};
constexpr BertNames distilled_names = {"n_layers",          "dim",
                                       "n_heads",           "hidden_dim",
                                       "activation",        "dropout",
                                       "attention_dropout", "seq_classif_dropout",
                                       "transformer",       "attention.q_lin",
                                       "attention.k_lin",   "attention.v_lin",
                                       "attention.out_lin", "sa_layer_norm",
                                       "ffn.lin1",          "ffn.lin2",
                                       "output_layer_norm"};

class Bert final : public TextArchitecture {
 public:
  Bert(Assembly& assembly, const std::string& type)
      : is_distilled_(type == "distilbert"),
        is_roberta_(type == "roberta"),
        names_(is_distilled_ ? distilled_names : usual_names),
        root_(assembly.root(type + ".")) {
    const JsonValue& config = assembly.config();
    config["position_embedding_type"].expect("absolute");
    config["is_decoder"].expect(false);
    config["add_cross_attention"].expect(false);
    family = is_distilled_ ? "DistilBert" : is_roberta_ ? "Roberta" : "Bert";
    layers = assembly.count_layers(config[names_.layers]);
    width = config[names_.width].integer();
    vocabulary = config["vocab_size"].integer();
    const int64_t padding = config["pad_token_id"].integer(is_roberta_ ? 1 : 0, 0);
    first_place_ = is_roberta_ ? padding + 1 : 0;
    context = config["max_position_embeddings"].integer({}, first_place_ + 1) - first_place_;
    features_ = head_features(width, config[names_.heads]);
    activation_ = Assembly::activation(config[names_.activation], "gelu");
    attention_dropout_ = config[names_.attention_dropout].number(0.1);
    const int64_t inner = config[names_.inner].integer();
    const double given_eps = config["layer_norm_eps"].number(1e-12),
                 eps = is_distilled_ ? 1e-12 : given_eps;

    const auto norm = [&](const std::string& path) -> nn::Layer& {
      if (assembly.has(path + ".gamma")) return assembly.put(path, GammaBetaNorm(width, eps));
      return assembly.put(path, nn::LayerNorm(width, {.eps = eps}));
    };
    const auto table = [&](const std::string& name, int64_t count, EmbeddingOptions options = {}) {
      return &assembly.put(root_ + "embeddings." + name, nn::Embedding(count, width, options));
    };
    words_ = table("word_embeddings", vocabulary, {.padding_idx = padding});
    places_ = table("position_embeddings", first_place_ + context);
    if (!is_distilled_)
      segments_ = table("token_type_embeddings", config["type_vocab_size"].integer(2));
    first_norm_ = &norm(root_ + "embeddings.LayerNorm");
    drop_ = &assembly.dropout(root_ + "embeddings.dropout", config[names_.dropout], 0.1);
    for (int64_t i = 0; i < layers; ++i) {
      const std::string at = fmt::format("{}{}.layer.{}.", root_, names_.stack, i);
      const auto dense = [&](const std::string& path, int64_t in, int64_t out) -> nn::Linear& {
        return assembly.put(at + path, nn::Linear(in, out));
      };
      blocks_.push_back({dense(names_.query, width, width), dense(names_.key, width, width),
                         dense(names_.value, width, width), dense(names_.from_heads, width, width),
                         norm(at + names_.first_norm), dense(names_.up, width, inner),
                         dense(names_.down, inner, width), norm(at + names_.second_norm)});
    }
    for (const char* part :
         {"position_ids", "token_type_ids", "pooler", "cls", "classifier", "pre_classifier",
          "qa_outputs", "lm_head", "vocab_transform", "vocab_layer_norm", "vocab_projector"})
      assembly.carry_along(part);
  }

  Head add_classifier(Assembly& assembly, int64_t labels, bool tags_tokens) override {
    const double usual = assembly.config()[names_.dropout].number(0.1);
    const char* own_dropout = is_distilled_ && tags_tokens ? names_.dropout : names_.head_dropout;
    nn::Dropout& drop = assembly.dropout("dropout", assembly.config()[own_dropout],
                                         is_distilled_ && !tags_tokens ? 0.2 : usual);
    const std::string first = is_distilled_ ? "pre_classifier"
                              : is_roberta_ ? "classifier.dense"
                                            : root_ + "pooler.dense";
    nn::Linear* hidden = tags_tokens ? nullptr : &assembly.head_layer(first, width, width, false);
    nn::Linear& last = assembly.head_layer(
        is_roberta_ && hidden ? "classifier.out_proj" : "classifier", width, labels, true);
    return [this, hidden, &drop, &last](const Tensor& states) {
      if (!hidden) return last(drop(states));
      const Tensor h = (*hidden)(is_roberta_ ? drop(states) : states);
      return last(drop(is_distilled_ ? relu(h) : tanh(h)));
    };
  }

  Tensor hidden_states(const Tokens& tokens) override {
    nn::Dropout& drop = *drop_;
    const double dropout = drop.is_training() ? attention_dropout_ : 0;
    Tensor x = cast((*words_)(tokens.ids), DType::f32);
    if (segments_)
      x = x + (*segments_)(tokens.segments.defined() && !is_roberta_
                               ? tokens.segments
                               : zeros_like(tokens.positions));
    x = drop((*first_norm_)(
        x + (*places_)(is_roberta_ ? tokens.positions + first_place_ : tokens.positions)));
    for (const Block& block : blocks_) {
      const Tensor mixed = tokens.attend(0, block.query(x), block.key(x), block.value(x), features_,
                                         {.dropout = dropout});
      const Tensor heard = block.from_heads(mixed);
      x = block.first_norm(x + (is_distilled_ ? heard : drop(heard)));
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

  bool is_distilled_, is_roberta_;
  BertNames names_;
  std::string root_;
  nn::Embedding *words_, *places_, *segments_ = nullptr;
  nn::Layer* first_norm_;
  nn::Dropout* drop_;
  std::vector<Block> blocks_;
  int64_t features_, first_place_;
  Tensor (*activation_)(const Tensor&);
  double attention_dropout_;
};

}  // namespace

std::shared_ptr<TextArchitecture> make_bert(Assembly& assembly) {
  return std::make_shared<Bert>(assembly, assembly.config()["model_type"].text());
}

}  // namespace spool::detail
