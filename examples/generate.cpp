// Lets a published language model go on with a text, or answer in a chat.
#include <spool/models.h>
#include <spool/train.h>

#include <iostream>

using namespace spool;

namespace {

// Prints the new text as it comes, and returns it without its end token.
std::string write_on(models::LanguageModel& model, const models::Tokenizer& tokenizer,
                     const std::vector<int64_t>& prompt, models::GenerateOptions options) {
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
  model.generate(prompt, options);
  show(stream.finish());
  std::cout << '\n';
  return all;
}

// Only the template's own marks are special tokens. What people type stays text.
class Chat {
 public:
  explicit Chat(const models::Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void begin_turn(const std::string& role, const std::string& text = "") {
    ids.push_back(*tokenizer_.find("<|im_start|>"));
    add(role + "\n" + text);
  }
  void end_turn(const std::string& text = "") {
    add(text);
    ids.push_back(*tokenizer_.find("<|im_end|>"));
    add("\n");
  }

  std::vector<int64_t> ids;

 private:
  void add(const std::string& text) {
    for (const int64_t id : tokenizer_.encode(text, {.special_tokens = false, .plain_text = true}))
      ids.push_back(id);
  }

  const models::Tokenizer& tokenizer_;
};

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
          .option("--beams", options.beams,
                  "texts to follow at once, of which the likeliest is shown")
          .option("--seed", seed, "for the draws")
          .flag("--bf16", halves, "keep the weights in bfloat16, in half the memory")
          .option("--device", device, "cpu, gpu, cuda or opencl")
          .parse(argc, argv);
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;

  manual_seed(seed);
  const UseDevice there(device.empty() ? default_device() : Device(device));
  auto model = models::load_language_model(folder, {halves ? DType::bf16 : DType::f32});
  const auto tokenizer = models::Tokenizer::load(folder);
  if (!chats) {
    if (text.empty()) text = "Once upon a time";
    std::cout << printable(text);
    write_on(model, tokenizer, tokenizer.encode(text, {.plain_text = true}), options);
    return 0;
  }

  if (!tokenizer.find("<|im_start|>") || !tokenizer.find("<|im_end|>"))
    throw ValueError("--chat needs a model with ChatML's tokens, <|im_start|> and <|im_end|>");
  model.end_tokens.push_back(*tokenizer.find("<|im_end|>"));
  Chat chat(tokenizer);
  chat.begin_turn("system", system);
  chat.end_turn();
  while (!words.empty() || (std::cerr << "> " && std::getline(std::cin, text))) {
    chat.begin_turn("user", text);
    chat.end_turn();
    chat.begin_turn("assistant");
    chat.end_turn(write_on(model, tokenizer, chat.ids, options));
    if (!words.empty()) break;
  }
} catch (const std::exception& error) {
  return report_error(error);
}
