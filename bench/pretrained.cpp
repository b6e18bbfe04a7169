// spool's side of pretrained.py: spool_bench_pretrained ROW FOLDER. Each line "time SECONDS" gets
// the median microseconds of an iteration.
#include <spool/models.h>
#include <spool/train/command_line.h>

#include <chrono>
#include <iostream>

#include "stopwatch.h"

namespace {

using namespace spool;

using Iteration = std::function<void()>;

Iteration decoding(const std::string& folder, DType weights, int64_t past) {
  const auto model =
      std::make_shared<models::LanguageModel>(models::load_language_model(folder, {weights}));
  model->freeze();
  const auto cache = std::make_shared<models::LanguageModel::Cache>(model->make_cache(past + 1));
  model->next_logits(randint(0, 1000, {past}), *cache);
  return [=] {
    sample_logits(model->next_logits(arange(1), *cache), {.temperature = 0}).item<int64_t>();
    for (nn::KeyValueCache& layer : *cache) layer.truncate(past);
  };
}

Iteration inference(const std::string& folder) {
  const auto model =
      std::make_shared<models::ImageClassifier>(models::load_image_classifier(folder));
  model->freeze();
  return [model, compiled = compile(*model), image = randn({1, 3, 224, 224})] { compiled(image); };
}

// Without dropout.
Iteration tuning(const std::shared_ptr<nn::Layer>& model, const std::function<Tensor()>& loss) {
  return [=, adam = std::make_shared<optim::AdamW>(model->parameters(),
                                                   optim::AdamWOptions{.lr = 1e-5})] {
    adam->zero_grad();
    loss().backward();
    adam->step();
  };
}

Tensor random_texts(const std::vector<int64_t>& lengths) {
  const Lod lod = Lod::from_lengths({lengths});
  return with_lod(randint(0, 1000, {lod.rows()}), lod);
}

// From 64 texts of 8 to 100 words, with the tokenizing.
Iteration text_task(const std::string& row, const std::string& folder) {
  const std::array<std::string, 7> words = {"the", "keeper", "climbed",   "stairs",
                                            "at",  "dusk,",  "lighthouse"};
  std::vector<std::string> texts(64);
  for (size_t i = 0; i < texts.size(); ++i) {
    for (size_t j = 0; j < 600 / (6 + i * 37 % 64); ++j)
      texts[i] += words[(i + j * j) % words.size()] + " ";
  }
  if (row == "embed/minilm") {
    const auto model = std::make_shared<models::TextEmbedder>(models::load_text_embedder(folder));
    model->freeze();
    return [=] { model->embed(texts); };
  }
  const auto model = std::make_shared<models::TextClassifier>(models::load_text_classifier(folder));
  model->freeze();
  if (row == "classify/distilbert") return [=] { model->logits(texts); };
  return [=, asked = std::vector<std::string>(texts.size(), "who climbed the stairs?")] {
    model->logits(asked, texts);
  };
}

Iteration make_row(const std::string& row, const std::string& folder) {
  if (row.starts_with("decode/"))
    return decoding(folder, row.starts_with("decode/smol16") ? DType::bf16 : DType::f32,
                    row.ends_with("900") ? 900 : 16);
  if (row.starts_with("embed/") || row.starts_with("rerank/") || row.starts_with("classify/"))
    return text_task(row, folder);
  if (row == "infer/resnet18") return inference(folder);
  if (row == "tune/gpt2") {
    const auto model = std::make_shared<models::LanguageModel>(models::load_language_model(folder));
    nn::add_lora(*model, {"c_attn"});
    return tuning(model,
                  [=, ids = random_texts({64, 64})] { return cross_entropy((*model)(ids), ids); });
  }
  if (row != "tune/minilm") throw ValueError("there is no row {:?}", row);
  const auto model = std::make_shared<models::TextEncoder>(models::load_text_encoder(folder));
  const Tensor ids = random_texts((8 + arange(32) * 37 % 57).to_vector<int64_t>());
  return tuning(model, [=] { return mean(square(sequence_pool((*model)(ids), Pool::mean))); });
}

// Once in a process, so that no memory is ready.
double time_loading(const std::string& folder) {
  const auto start = std::chrono::steady_clock::now();
  models::LanguageModel model = models::load_language_model(folder);
  model.generate(arange(16).to_vector<int64_t>(), {.max_tokens = 1});
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw ValueError("give a row and its model's folder");
  const std::string row = argv[1];
  const Iteration iteration = row == "load/smol" ? Iteration() : make_row(row, argv[2]);
  std::cout << describe(default_device()) << '\n' << std::flush;
  std::string command;
  for (double seconds = 0; std::cin >> command >> seconds;) {
    std::cout << (iteration ? bench::median(bench::time_calls(iteration, seconds))
                            : time_loading(argv[2]))
              << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  return report_error(error);
}
