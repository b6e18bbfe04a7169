// Teaches a published language model the style of a text, by LoRA.
#include <spool/models.h>
#include <spool/train.h>

using namespace spool;

namespace {

// Each row of `windows` is one sequence, in which each token has to predict the next.
Tensor next_token_loss(models::LanguageModel& model, const Tensor& windows) {
  const Lod lod = Lod::from_lengths({std::vector(windows.size(0), windows.size(1) - 1)});
  const Tensor ids = with_lod(flatten(windows[{Slice{}, Slice{0, -1}}]), lod);
  return cross_entropy(model(ids), flatten(windows[{Slice{}, Slice{1}}]));
}

void report(std::string_view when, models::LanguageModel& model, const models::Tokenizer& tokenizer,
            const Tensor& held_out, const std::vector<int64_t>& prompt) {
  const NoGrad no_grad;
  model.eval();
  double total = 0;
  for (const Tensor& some : split(held_out, 4))
    total += next_token_loss(model, some).item<double>() * static_cast<double>(some.size(0));
  Generator same_draws(0);
  const UseGenerator apart_from_training(same_draws);
  const std::vector<int64_t> sample =
      model.generate(prompt, {.max_tokens = 48, .temperature = 0.8, .top_k = 40});
  fmt::print("\n{}: held-out loss {:.3f}\n{}{}\n\n", when,
             total / static_cast<double>(held_out.size(0)), printable(tokenizer.decode(prompt)),
             printable(tokenizer.decode(sample)));
}

}  // namespace

int main(int argc, char** argv) try {
  std::string folder;
  std::string data = "/usr/share/games/fortunes/literature";
  std::string prompt;
  std::string adapter;
  std::string merged;
  int epochs = 3;
  int length = 64;
  int batch_size = 4;
  int rank = 8;
  double rate = 1e-3;
  Run run(
      argc, argv,
      CommandLine(
          "Fine-tunes GPT-2 or a Llama on a text, for 100 steps unless --steps says otherwise.")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .option("--data", data, "a UTF-8 text file")
          .option("--prompt", prompt, "how the samples start; by default as a held-out part does")
          .option("--epochs", epochs, "the most passes over the text")
          .option("--length", length, "tokens in a sequence", 1)
          .option("--batch", batch_size, "sequences in a step", 1)
          .option("--rank", rank, "of the updates", 1)
          .option("--lr", rate, "the highest learning rate")
          .option("--adapter", adapter,
                  "save the updates alone: to a .safetensors file, or a folder for PEFT")
          .option("--save", merged, "save the whole tuned model to this folder"));

  const std::string text = models::read_text(data);
  auto model = models::load_language_model(folder);
  const auto tokenizer = models::Tokenizer::load(folder);
  const Tensor ids = from_vector(tokenizer.encode(text, {.plain_text = true}));
  const int64_t window = std::min<int64_t>(length, model.context()) + 1;
  const int64_t count = ids.numel() / window;
  if (count < 2) {
    throw FileError(
        "{:?} has {} tokens, and training needs {}. Give it more, or a smaller --length.", data,
        ids.numel(), 2 * window);
  }
  const Tensor windows = reshape(ids[Slice{0, count * window}], {count, window})[randperm(count)];
  const int64_t held = std::clamp<int64_t>(count / 10, 1, 16);
  const Tensor held_out = windows[Slice{0, held}];
  const std::vector<int64_t> start = prompt.empty()
                                         ? held_out[{0, Slice{0, 4}}].to_vector<int64_t>()
                                         : tokenizer.encode(prompt, {.plain_text = true});
  report("before", model, tokenizer, held_out, start);

  // Those of the attention.
  const bool is_gpt2 = model.named_parameters()[0].first.ends_with("wte.weight");
  nn::add_lora(model,
               is_gpt2 ? std::vector<std::string>{"c_attn", "attn.c_proj"}
                       : std::vector<std::string>{"q_proj", "k_proj", "v_proj", "o_proj"},
               {.rank = rank, .alpha = 2.0 * rank});
  optim::AdamW adam(model.parameters(), {.lr = rate});
  nn::DataLoader loader({windows[Slice{held}]}, {.batch_size = batch_size, .shuffle = true});

  const auto step = run.compile([&](const Tensor& batch) {
    adam.zero_grad();
    const Tensor loss = next_token_loss(model, batch);
    loss.backward();
    optim::clip_gradients(model.parameters(), 1);
    adam.step();
    return loss;
  });

  model.train();
  run.resume(model, adam, loader, epochs, 100);
  adam.set_schedule(
      optim::one_cycle(run.last_step() + 1, {.pct_start = 0.1, .final_div_factor = 1}));
  while (!run.done()) {
    for (const auto& [batch] : loader) {
      run.record(step(batch));
      if (run.done()) break;
    }
  }

  if (adapter.ends_with(".safetensors")) {
    save_safetensors(adapter, nn::lora_state_dict(model));
  } else if (!adapter.empty()) {
    models::save_adapter(adapter, model);
  }
  nn::merge_lora(model);
  if (!merged.empty()) model.save(merged);
  report("after", model, tokenizer, held_out, start);
} catch (const std::exception& error) {
  return report_error(error);
}
