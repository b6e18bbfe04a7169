#include <nlohmann/json.hpp>

#include "models/recorded.h"
#include "support/devices.h"

namespace {

double largest_difference(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return max(abs(a - b)).item<double>();
}

void check_outputs_and_tuning(models::Pretrained& model, const TensorMap& answers,
                              const std::filesystem::path& folder) {
  Tensor inputs = answers.at("inputs");
  if (answers.contains("lengths"))
    inputs = with_lod(inputs, Lod::from_lengths({answers.at("lengths").to_vector<int64_t>()}));
  const double error = largest_difference(model(inputs), answers.at("outputs"));
  CHECK(error < (checks_published() ? 1e-3 : 1e-4));

  optim::SGD sgd(model.parameters(), {.lr = 1e-4, .momentum = 0.9});
  Inputs losses;
  while (losses.size() < 5) {
    sgd.zero_grad();
    losses.push_back(cross_entropy(model(inputs), answers.at("targets")));
    losses.back().backward();
    sgd.step();
  }
  const Tensor expected = answers.at("losses");
  CHECK(near(stack(losses), expected, 1e-4));
  CHECK(near(stack(losses) - losses[0], expected - expected[0], 0.02));

  if (!checks_published()) return;
  fmt::print("{}: outputs within {:.1e}, and losses within {:.1e}\n", folder.filename().string(),
             error, largest_difference(stack(losses), expected));
  model.save(folder / "tuned");
  save_safetensors(folder / "tuned_outputs.safetensors",
                   {{"inputs", answers.at("inputs")}, {"outputs", with_lod(model(inputs), {})}});
}

}  // namespace

TEST_CASE("outputs, greedy tokens and tuning losses follow transformers and timm", "[recorded]") {
  for (const std::filesystem::path& folder : folders_with("answers.safetensors")) {
    INFO(folder);
    const TensorMap answers = load_safetensors(folder / "answers.safetensors");
    if (answers.contains("greedy")) {
      models::LanguageModel model = models::load_language_model(folder);
      const Tensor prompt =
          answers.at("inputs")[Slice{0, answers.at("lengths")[0].item<int64_t>()}];
      model.end_tokens.clear();
      CHECK(model.generate(prompt.to_vector<int64_t>(), {.max_tokens = 30}) ==
            answers.at("greedy").to_vector<int64_t>());
      check_outputs_and_tuning(model, answers, folder);
    } else if (answers.contains("picture")) {
      models::ImageClassifier model = models::load_image_classifier(folder);
      // Pillow has weights in fixed point, so a few pixels are a shade off.
      const Tensor error = abs(model.prepare(answers.at("picture")) - answers.at("inputs")[0]);
      CHECK(max(error).item<double>() < 0.04);
      CHECK(mean(error).item<double>() < 1e-4);
      check_outputs_and_tuning(model, answers, folder);
    } else {
      models::TextEncoder model = models::load_text_encoder(folder);
      check_outputs_and_tuning(model, answers, folder);
    }
  }
}

TEST_CASE("a model has its file's keys, draws nothing, and loads what it has saved") {
  const TemporaryFolder folder;
  const RandomState before = current_generator().state();
  models::TextEncoder model = models::load_text_encoder(tiny_models / "bert");
  CHECK(current_generator().state().counter == before.counter);
  CHECK_FALSE(model.is_training());
  const TensorMap file = load_safetensors(tiny_models / "bert/model.safetensors");
  CHECK(std::ranges::equal(model.state_dict(), file, [](const auto& a, const auto& b) {
    return a.first == b.first && same(a.second, b.second);
  }));

  nn::add_lora(model, {"query"});
  model.apply<nn::LowRank>([](nn::LowRank& update) { update.b.assign(0.3); });
  const Tensor tuned = model(arange(9));
  CHECK(refuses<ValueError>([&] { model.save(folder.path("tuned")); }, {"merge_lora"}));
  nn::merge_lora(model);
  model.save(folder.path("tuned"));
  CHECK(near(models::load_text_encoder(folder.path("tuned"))(arange(9)), tuned));
  CHECK(read_file(folder.path("tuned/tokenizer.json")) ==
        read_file(tiny_models / "bert/tokenizer.json"));
}

TEST_CASE("decoding a ragged batch with the cache equals recomputing", "[device]") {
  const NoGrad no_grad;
  for (const Device device : {Device(), tested_device()}) {
    const UseDevice there(device);
    for (const char* name : {"gpt2", "llama"}) {
      if (device != Device() && name != std::string("llama")) continue;
      models::LanguageModel model = models::load_language_model(tiny_models / name);
      const std::vector<Tensor> texts = {arange(3, 12), arange(50, 54), arange(90, 96)};
      const std::vector<Tensor> whole = to_sequences(model(from_sequences(texts)));
      models::LanguageModel::Cache cache = model.make_cache(9);
      std::vector<int64_t> done(3);
      for (const std::vector<int64_t>& steps : Lod::Levels{{5, 1, 0}, {1, 1, 1}, {3, 2, 5}}) {
        Inputs ids, expected;
        for (size_t i = 0; i < texts.size(); done[i] += steps[i], ++i) {
          ids.push_back(texts[i][Slice{done[i], done[i] + steps[i]}]);
          expected.push_back(whole[i][Slice{done[i], done[i] + steps[i]}]);
        }
        CHECK(near(model.forward(from_sequences(ids), cache), concat(expected)));
      }
    }
  }
}

TEST_CASE("16-bit weights give float32 results, with exact positions") {
  for (const char* name : {"gpt2", "llama"}) {  // whose files hold bfloat16
    models::LanguageModel wide = models::load_language_model(tiny_models / name);
    models::LanguageModel half = models::load_language_model(tiny_models / name, {DType::bf16});
    CHECK(half.parameters()[0].dtype() == DType::bf16);
    CHECK(near(half(arange(40)), wide(arange(40))));
    const std::vector<int64_t> prompt = {5, 6, 7};
    const std::vector<int64_t> expected = wide.generate(prompt);
    CHECK(half.generate(prompt) == expected);
    wide.to(DType::bf16);
    CHECK(wide.generate(prompt) == expected);
  }
  const Tensor images = randn({1, 3, 20, 20});
  CHECK(near(models::load_image_classifier(tiny_models / "resnet18", {DType::f16})(images),
             models::load_image_classifier(tiny_models / "resnet18")(images)));
}

TEST_CASE("generating stops at an end token, on request, and where the context is full") {
  models::LanguageModel model = models::load_language_model(tiny_models / "gpt2");
  CHECK(model.end_tokens == std::vector<int64_t>{0});
  model.end_tokens.clear();
  const std::vector<int64_t> prompt(30, 7);
  const std::vector<int64_t> all = model.generate(prompt);
  CHECK(all.size() == 10);
  model.train();
  model.children()[0]->eval();
  CHECK(model.generate(prompt, {.temperature = 5, .top_k = 1}) == all);
  CHECK(model.is_training());
  CHECK_FALSE(model.children()[0]->is_training());
  CHECK(model.generate(prompt, {.temperature = 5}) != all);
  CHECK(model.generate(prompt, {.on_token = [](int64_t) { return false; }}).size() == 1);
  model.end_tokens = {all[0]};
  CHECK(model.generate(prompt) == std::vector{all[0]});

  CHECK(refuses<ValueError>([&] { model.generate(std::vector<int64_t>(41)); },
                            {"41 tokens", "context is 40"}));
  CHECK(refuses<ValueError>([&] { model(arange(41)); }, {"41 tokens", "context is 40"}));
  CHECK(refuses<ValueError>([&] { model.generate({}); }, {"empty"}));
}

TEST_CASE("a setting that is not built, and a file that does not fit, are refused by name") {
  const TemporaryFolder folder;
  for (const auto& [file, old, replacement, cause] : std::vector<std::array<std::string, 4>>{
           {"config.json", "{", R"({"rope_scaling": {"rope_type": "yarn"},)",
            "rope_scaling.rope_type"},
           {"config.json", "{", R"({"quantization_config": {},)", "quantization_config"},
           {"config.json", R"("silu")", R"("mish")", "hidden_act"},
           {"config.json", R"("llama")", R"("mamba")", "mamba"},
           {"config.json", R"("intermediate_size": 12)", R"("intermediate_size": 2000000000)",
            "mlp.up_proj.weight"},
           {"config.json", R"("num_hidden_layers": 2)", R"("num_hidden_layers": 2000000000)",
            "num_hidden_layers"},
           {"config.json", R"("num_hidden_layers": 2)", R"("num_hidden_layers": 1)", "unexpected"},
           {"model.safetensors.index.json", "model-0", "../llama/model-0", "own folder"}}) {
    const std::string path = edited_copy(folder, "llama", file, old, replacement);
    CHECK(refuses<FileError>([&] { models::load_language_model(path); }, {cause}));
  }
  const std::string cut = edited_copy(folder, "gpt2", "model.safetensors", "{", "{");
  std::filesystem::resize_file(cut + "/model.safetensors", 5000);
  CHECK(refuses<FileError>([&] { models::load_language_model(cut); }, {"cut short"}));
  CHECK(refuses<FileError>([] { models::load_text_encoder(tiny_models / "gpt2"); },
                           {"gpt2", "bert"}));
  CHECK(refuses<FileError>([] { models::load_image_classifier("nowhere"); }, {"no folder"}));
}

namespace {

// A copy of a tiny model, with more keys in one of its files.
std::string with_keys(const TemporaryFolder& folder, const std::string& model,
                      const std::string& file, const char* patch) {
  std::filesystem::remove_all(folder.path(model));
  std::filesystem::copy(tiny_models / model, folder.path(model));
  const std::string path = folder.path(model + "/" + file);
  auto keys = nlohmann::json::parse(std::filesystem::exists(path) ? read_file(path) : "{}");
  keys.merge_patch(nlohmann::json::parse(patch));
  std::filesystem::remove(path);
  folder.write(model + "/" + file, keys.dump());
  return folder.path(model);
}

}  // namespace

TEST_CASE("the settings of generation are followed, or refused") {
  const TemporaryFolder folder;
  const auto load = [&](const char* patch) {
    return models::load_language_model(with_keys(folder, "gpt2", "generation_config.json", patch));
  };
  const std::vector<int64_t> prompt = {5, 6, 7};
  const int64_t first = load("{}").generate(prompt)[0];
  const auto banning = [&](std::string_view key) {
    return fmt::format(
        R"({{"{}": {}}})", key,
        key == "bad_words_ids" ? fmt::format("[[7, {}]]", first) : fmt::format("[{}]", first));
  };
  for (const char* key : {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids"})
    CHECK(load(banning(key).c_str()).generate(prompt)[0] != first);
  for (const char* patch :
       {R"({"no_repeat_ngram_size": 1, "min_new_tokens": 20, "max_new_tokens": 20})",
        R"({"repetition_penalty": 1e6, "min_length": 23, "max_new_tokens": 20})"}) {
    const std::vector<int64_t> made = load(patch).generate(prompt);
    CHECK(std::set(made.begin(), made.end()).size() == 20);
  }
  CHECK(load(R"({"do_sample": true, "temperature": 0.6})").usual_options.temperature == 0.6);
  CHECK(refuses<FileError>([&] { load(R"({"num_beam_groups": 4})"); }, {"num_beam_groups"}));
  CHECK(load(R"({"num_beams": 4})").usual_options.beams == 4);
  CHECK(refuses<FileError>([&] { load(R"({"new_trick": true})"); }, {"new_trick"}));
}

TEST_CASE("each key of a config is followed, harmless or refused") {
  const TemporaryFolder folder;
  const auto llama = [&](const char* patch) {
    return models::load_language_model(with_keys(folder, "llama", "config.json", patch));
  };
  CHECK(refuses<FileError>([&] { llama(R"({"sliding_window": 4})"); }, {"sliding_window"}));
  CHECK(same(
      llama(
          R"({"rope_parameters": null, "rope_scaling": {"rope_type": "default", "rope_theta": 7}})")(
          arange(9)),
      llama(R"({"rope_parameters": null, "rope_theta": 7})")(arange(9))));

  models::LanguageModel padded = llama(R"({"pad_token_id": 2})");
  const Tensor table = padded.get_parameter("model.embed_tokens.weight");
  const Tensor slope = grad(sum(padded(arange(4))[{ellipsis, 50}]), {table})[0];
  CHECK(same(norm(slope[Slice{1, 4}], 1) > 0, tensor({1, 0, 1}) > 0));

  const char* older = R"({"pretrained_cfg": null, "input_size": [3, 48, 48], "mean": [0, 0.5, 1]})";
  const auto prepare =
      models::load_image_classifier(with_keys(folder, "resnet18", "config.json", older)).prepare;
  CHECK(std::pair(prepare.size, prepare.mean) ==
        std::pair(int64_t{48}, std::vector{0.0, 0.5, 1.0}));
}
