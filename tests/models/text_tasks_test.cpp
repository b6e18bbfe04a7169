#include "models/recorded.h"
#include "support/devices.h"

namespace text_tasks_test {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

const fs::path tiny = SPOOL_TESTS_DIR "/fixtures/text_tasks";

std::string repeated(const std::string& piece, int count) {
  std::string all;
  while (count-- > 0) all += piece;
  return all;
}

// As in record_text_tasks.py.
const Texts texts = {"Where is the Café?", "", " the keeper lit the lamp ", "北 wind, 12 knots",
                     repeated("a b ", 400)};
const Texts seconds = {texts[4], texts[2], texts[1], texts[0], repeated("c a ", 401)};
const std::vector<int64_t> prompt = {5, 6, 7};

// Within 1e-4, or for a language model's large logits that share of them.
void check_close(const fs::path& folder, std::string_view what, const Tensor& actual,
                 const Tensor& expected, bool is_relative = false) {
  INFO(what);
  REQUIRE(actual.shape() == expected.shape());
  const auto error =
      (max(abs(actual - expected)) / (is_relative ? max(abs(expected)) : ones({}))).item<double>();
  CHECK(error < 1e-4);
  if (checks_published())
    fmt::print("{}: {} within {:.1e}\n", folder.filename().string(), what, error);
}

// Where the peers look for it in scripts/check-models.sh.
fs::path place_for(const fs::path& folder, const std::string& name, const TemporaryFolder& spare,
                   const Tensor& outputs) {
  fs::path place = checks_published() ? folder / name : fs::path(spare.path(name));
  fs::create_directories(place);
  save_safetensors(place / "outputs.safetensors", {{"outputs", with_lod(outputs, {})}});
  return place;
}

void check_adapters(const fs::path& folder, const Tensor& expected, const auto& load,
                    const auto& run) {
  const TemporaryFolder spare;
  auto model = load(), other = load();
  models::load_adapter(folder / "adapter", model);
  check_close(folder, "PEFT's adapter", run(model), expected, true);
  const fs::path saved = place_for(folder, "saved_adapter", spare, run(model));
  models::save_adapter(saved, model);
  models::load_adapter(saved, other);
  CHECK(near(run(other), run(model), 1e-6));
}

// A copy of a tiny model, with one piece of one file replaced.
fs::path edited(const TemporaryFolder& spare, const std::string& model, const std::string& file,
                const std::string& old, const std::string& replacement) {
  fs::remove_all(spare.path(model));
  fs::copy(tiny / model, spare.path(model), fs::copy_options::recursive);
  std::string text = read_file(tiny / model / file);
  REQUIRE(contains(text, old));
  spare.write(model + "/" + file, text.replace(text.find(old), old.size(), replacement));
  return spare.path(model);
}

TEST_CASE("text tasks, beams and adapters follow their peers", "[recorded-tasks]") {
  for (const fs::path& folder : folders_with("tasks.safetensors", tiny)) {
    INFO(folder);
    const NoGrad no_grad;
    const TensorMap answers = load_safetensors(folder / "tasks.safetensors");
    const auto on_prompt = [](models::Pretrained& model) { return model(from_vector(prompt)); };
    if (answers.contains("embeddings"))
      check_close(folder, "embeddings", models::load_text_embedder(folder).embed(texts),
                  answers.at("embeddings"));
    if (answers.contains("logits")) {
      const auto load = [&] { return models::load_text_classifier(folder); };
      check_close(folder, "logits", load().logits(texts), answers.at("logits"));
      check_close(folder, "pairs", load().logits(texts, seconds), answers.at("pairs"));
      check_adapters(folder, answers.at("adapted"), load,
                     [](models::TextClassifier& model) { return model.logits(texts); });
    } else if (answers.contains("next")) {
      const auto load = [&] { return models::load_language_model(folder); };
      models::LanguageModel model = load();
      check_close(folder, "logits", on_prompt(model), answers.at("next"), true);
      model.end_tokens = answers.at("ends").to_vector<int64_t>();
      for (const auto& [beams, penalty] : {std::pair(2, 1.0), {4, 0.0}, {5, 2.0}}) {
        CHECK(
            model.generate(prompt, {.max_tokens = 12, .beams = beams, .length_penalty = penalty}) ==
            answers.at(fmt::format("beams.{}", beams)).to_vector<int64_t>());
      }
      check_adapters(folder, answers.at("adapted"), load, on_prompt);
      continue;
    } else {
      check_adapters(
          folder, answers.at("adapted"), [&] { return models::load_text_encoder(folder); },
          on_prompt);
    }

    const TemporaryFolder spare;
    models::TextClassifier fresh =
        models::load_text_classifier(folder, {"no", "yes", "perhaps", "später"});
    const fs::path saved = place_for(folder, "saved_model", spare, fresh.logits(texts));
    fresh.save(saved);
    models::TextClassifier again = models::load_text_classifier(saved);
    CHECK(again.labels() == fresh.labels());
    CHECK(same(again.logits(texts), fresh.logits(texts)));
  }
}

TEST_CASE("a new head trains through LoRA in a compiled step, and goes with the adapter") {
  const auto load = [] { return models::load_text_classifier(tiny / "embedder", {"a", "b"}); };
  models::TextClassifier model = load(), other = load();
  nn::add_lora(model, {"q_lin"});
  model.unfreeze_head();
  optim::Adam adam(model.parameters(), {.lr = 0.05});
  const Tensor wanted = integers({0, 1, 1, 0, 1});
  const auto step = compile([&](const Texts& batch) {
    const Tensor loss = cross_entropy(model.logits(batch), wanted);
    adam.zero_grad();
    loss.backward();
    adam.step();
  });
  for (int i = 0; i < 80; ++i) step(texts);
  CHECK(step.stats().replays > 70);
  CHECK(same(argmax(model.logits(texts), 1), wanted));
  const TemporaryFolder spare;
  models::save_adapter(spare.path("adapter"), model);
  models::load_adapter(spare.path("adapter"), other);
  CHECK(near(other.logits(texts), model.logits(texts)));

  models::TextClassifier twice = models::load_text_classifier(tiny / "reranker");
  nn::add_lora(twice, {"dense"});  // in the head too
  twice.apply<nn::LowRank>([](nn::LowRank& update) { update.b.assign(0.3); });
  const Tensor tuned = twice.logits(texts);
  models::save_adapter(spare.path("again"), twice);
  models::load_adapter(spare.path("again"), twice);
  CHECK(near(twice.logits(texts), tuned));
  CHECK(twice.get_parameter("classifier.weight").requires_grad());

  models::load_text_classifier(tiny / "roberta").save(spare.path("model"));
  load().save(spare.path("model"));
  CHECK(same(models::load_text_classifier(spare.path("model")).encode(texts), model.encode(texts)));

  models::TextClassifier third = load();
  save_safetensors(spare.path("older.safetensors"), nn::lora_state_dict(model));
  models::load_adapter(spare.path("older.safetensors"), third);
  CHECK(same(nn::lora_state_dict(third).rbegin()->second,
             nn::lora_state_dict(model).rbegin()->second));
}

TEST_CASE("batches of any size give each text's own result", "[device]") {
  const NoGrad no_grad;
  Texts many;
  for (int i = 0; i < 60; ++i) many.insert(many.end(), texts.begin(), texts.end());
  models::TextClassifier tagger = models::load_text_classifier(tiny / "tagger");
  const Tensor tags = tagger.logits(many);
  CHECK(tags.lod() == tagger.encode(many).lod());
  CHECK(near(with_lod(to_sequences(tags).back(), {}),
             with_lod(tagger.logits(std::span(texts).last(1)), {})));
  CHECK(models::load_token_tagger(tiny / "embedder", {"O", "B"}).logits(Texts{"a"}).shape() ==
        Shape{3, 2});
  CHECK(models::load_text_embedder(tiny / "embedder").embed({}).shape() == Shape{0, 48});
  CHECK(sum(equal(tagger.encode(Texts{"a [SEP] b"}), 3)).item<int>() == 1);
  check_against_cpu(
      tested_device(),
      [] {
        return std::vector{models::load_text_classifier(tiny / "reranker").logits(texts, seconds)};
      },
      1000);
  CHECK(refuses<ValueError>([&] { tagger.logits(Texts{"a", "\xff"}); }, {"not UTF-8", "text 1"}));
  CHECK(refuses<ValueError>([&] { tagger.logits(texts, many); }, {"5 first texts"}));
}

TEST_CASE("what a task's folder asks for and is not built is refused by name") {
  const TemporaryFolder spare;
  const auto embedder = [&](const char* file, const char* old, const char* replacement) {
    return models::load_text_embedder(edited(spare, "embedder", file, old, replacement));
  };
  CHECK(refuses<FileError>([&] { embedder("modules.json", "models.Normalize", "models.Dense"); },
                           {"Dense"}));
  CHECK(refuses<FileError>([&] { embedder("modules.json", "1_Pooling", "../x"); }, {"inside"}));
  CHECK(refuses<FileError>([&] { embedder("vocab.txt", "[CLS]", "x"); }, {"[CLS]"}));
  CHECK(same(embedder("vocab.txt", "[PAD]\n[UNK]\n", "\xEF\xBB\xBF[PAD]\r\n[UNK]\r\n").embed(texts),
             models::load_text_embedder(tiny / "embedder").embed(texts)));
  CHECK(refuses<FileError>([] { models::load_text_embedder(tiny / "tagger"); }, {"modules.json"}));
  CHECK(
      refuses<FileError>([] { models::load_text_classifier(tiny / "embedder"); }, {"Give labels"}));
  CHECK(refuses<FileError>([] { models::Tokenizer::load(tiny / "qwen2"); }, {"no vocab.txt"}));

  models::LanguageModel model = models::load_language_model(tiny / "qwen2");
  const fs::path other = edited(spare, "qwen2", "adapter/adapter_config.json",
                                R"("use_dora": false)", R"("use_dora": true)");
  CHECK(refuses<FileError>([&] { models::load_adapter(other / "adapter", model); }, {"use_dora"}));
  CHECK(refuses<FileError>([&] { models::load_adapter(tiny / "llama3/adapter", model); },
                           {"q_proj"}));
  CHECK(nn::lora_state_dict(model).empty());
}

TEST_CASE("a cache that is copied or reordered goes its own way") {
  const NoGrad no_grad;
  models::LanguageModel model = models::load_language_model(tiny / "qwen2");
  models::LanguageModel::Cache first = model.make_cache(8);
  model.forward(from_sequences({integers({1, 2, 3}), integers({4})}), first);
  models::LanguageModel::Cache second = first;
  for (nn::KeyValueCache& layer : second) layer.reorder({1, 0, 1});
  const Tensor three =
      model.next_logits(from_sequences({integers({7}), integers({8}), integers({9})}), second);
  const Tensor two = model.next_logits(from_sequences({integers({5}), integers({6})}), first);
  CHECK(near(three[1], model(integers({1, 2, 3, 8}))[-1]));
  CHECK(near(three[2], model(integers({4, 9}))[-1]));
  CHECK(near(two[1], model(integers({4, 6}))[-1]));
  CHECK(refuses<IndexError>([&] { first[0].reorder({2}); }, {"2 sequences"}));
}

// Each token is a row of a table.
struct Bag : models::TextArchitecture {
  explicit Bag(models::Assembly& assembly) {
    vocabulary = 20;
    width = assembly.config()["width"].integer();
    context = 100;
    table = &assembly.put(assembly.root("bag.") + "table", nn::Embedding(vocabulary, width));
  }
  Tensor hidden_states(const models::Tokens& tokens) override { return (*table)(tokens.ids); }

  nn::Embedding* table;
};

TEST_CASE("an architecture of one's own serves the text tasks") {
  const auto make = [](models::Assembly& assembly) { return std::make_shared<Bag>(assembly); };
  models::register_encoder("a bag", make);
  CHECK(refuses<ValueError>([&] { models::register_encoder("bert", make); }, {"already"}));
  const TemporaryFolder spare;
  const Tensor table = randn({20, 3});
  spare.write("config.json", R"({"model_type": "a bag", "width": 3})");
  spare.write("vocab.txt", read_file(tiny / "tagger/vocab.txt"));
  save_safetensors(spare.path("model.safetensors"), {{"table.weight", table}});
  CHECK(same(models::load_text_encoder(spare.path(""))(arange(20)), table));
  CHECK(models::load_text_classifier(spare.path(""), {"a", "b"}).logits(texts).shape() ==
        Shape{5, 2});
}

}  // namespace text_tasks_test
