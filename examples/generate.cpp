// Lets a published language model go on with a text, or answer in a chat.
#include <spool/models.h>
#include <spool/train.h>

#include <iostream>

using namespace spool;

namespace {

// Prints the new text as it comes, and returns it without its end token.
std::string write_on(models::LanguageModel& model, const models::Tokenizer& tokenizer,
                     const std::string& prompt, models::GenerateOptions options) {
  models::TextStream stream(tokenizer);
  std::string all;
  const auto show = [&](const std::string& piece) {
    all += piece;
    std::cout << printable(piece) << std::flush;
  };
  options.on_token = [&](int64_t id) {
    if (std::ranges::count(model.end_tokens, id) == 0) show(stream.push(id));
    return true;
  };
  model.generate(tokenizer.encode(prompt), options);
  show(stream.finish());
  std::cout << '\n';
  return all;
}

std::string chat_turn(std::string_view role, std::string_view text) {
  return fmt::format("<|im_start|>{}\n{}<|im_end|>\n", role, text);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string folder;
  std::string device;
  std::string system = "You are a helpful assistant.";
  models::GenerateOptions options = {.max_tokens = 200};
  uint64_t seed = 0;
  bool chats = false;
  bool halves = false;
  const std::vector<std::string> words =
      CommandLine("Goes on with a text, as GPT-2 or a Llama would.", "[WORD]...")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .flag("--chat", chats, "answer the words, or else each line that is typed, in ChatML")
          .option("--system", system, "what a chat starts with")
          .option("--tokens", options.max_tokens, "the most to write")
          .option("--temperature", options.temperature, "0 always takes the likeliest token")
          .option("--top-k", options.top_k, "unless 0, draw among so many tokens")
          .option("--top-p", options.top_p, "draw among the likeliest with this probability in all")
          .option("--seed", seed, "for the draws")
          .flag("--bf16", halves, "keep the weights in bfloat16, in half the memory")
          .option("--device", device, "cpu, gpu, cuda or opencl")
          .parse(argc, argv);
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;

  manual_seed(seed);
  const UseDevice there(device.empty() ? default_device() : Device(device));
  auto model = models::load_language_model(folder, {halves ? DType::bf16 : DType::f32});
  const auto tokenizer = models::Tokenizer::load(folder + "/tokenizer.json");
  if (!chats) {
    if (text.empty()) text = "Once upon a time";
    std::cout << printable(text);
    write_on(model, tokenizer, text, options);
    return 0;
  }

  if (!tokenizer.find("<|im_start|>") || !tokenizer.find("<|im_end|>"))
    throw ValueError("--chat needs a model with ChatML's tokens, <|im_start|> and <|im_end|>");
  model.end_tokens.push_back(*tokenizer.find("<|im_end|>"));
  std::string history = chat_turn("system", system);
  while (!words.empty() || (std::cerr << "> " && std::getline(std::cin, text))) {
    history += chat_turn("user", text);
    history += chat_turn("assistant",
                         write_on(model, tokenizer, history + "<|im_start|>assistant\n", options));
    if (!words.empty()) break;
  }
} catch (const std::exception& error) {
  return report_error(error);
}
