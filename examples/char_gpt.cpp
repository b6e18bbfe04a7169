// Trains a small GPT to predict the next byte of a text, and lets it write some of its own.
#include <spool/train.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>
#include <string_view>
#include <vector>

using namespace spool;

// Where Debian's package puts its sayings.
constexpr const char* fortunes_folder = "/usr/share/games/fortunes";

// A file's bytes, or those of a folder's files that have no extension, in the order of their
// names.
std::string read_text(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) {
    std::set<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.is_regular_file() && !entry.path().has_extension()) files.insert(entry.path());
    }
    std::string text;
    for (const auto& file : files) text += read_text(file);
    return text;
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw FileError(
        "cannot read {:?}.\nOn Debian or Ubuntu, run: sudo apt-get install fortunes\n"
        "Or pass any text file with --data.",
        path.string());
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Text {
  Tensor train, held_out;  // bytes, as int64
};

// Cuts a text into pages of at least `window` bytes, and holds out every tenth.
Text load_text(const std::string& path, size_t window) {
  const std::string text = read_text(path);
  if (text.size() < 10 * window) {
    throw FileError("{:?} is too short: it has {} bytes of text, and training needs {}", path,
                    text.size(), 10 * window);
  }
  const size_t page = std::clamp<size_t>(text.size() / 100, window, 64 * window);
  std::array<std::vector<int64_t>, 2> parts;
  for (size_t i = 0; i < text.size(); ++i)
    parts[i / page % 10 == 9 ? 1 : 0].push_back(static_cast<unsigned char>(text[i]));
  return {from_vector(parts[0]), from_vector(parts[1])};
}

constexpr int64_t symbols = 256;
constexpr int64_t context = 64;
constexpr int64_t batch_size = 8;
constexpr int64_t width = 96;

nn::TransformerEncoderLayer block() {
  return {width,
          4,
          {.dim_feedforward = 3 * width,
           .dropout = 0,
           .activation = gelu,
           .batch_first = true,
           .norm_first = true,
           .causal = true}};
}

// Bytes [batch, time] to the logits of each one's successor, [batch * time, symbols].
struct Gpt : nn::Layer {
  nn::Embedding& bytes = add("bytes", nn::Embedding(symbols, width));
  nn::Embedding& positions = add("positions", nn::Embedding(context, width));
  nn::Sequential& blocks = add("blocks", nn::Sequential(block(), block(), nn::LayerNorm(width)));
  nn::Linear& head = add("head", nn::Linear(width, symbols));

  Gpt() {
    // Small embeddings leave room for what the blocks add to them.
    for (nn::Embedding* table : {&bytes, &positions})
      table->weight.assign(table->weight.detach() * 0.1);
  }

  Tensor forward(const Tensor& text) override {
    return head(flatten(blocks(bytes(text) + positions(arange(text.size(1)))), 0, 1));
  }
};

// The loss on the windows of a text that begin at `starts`.
Tensor loss_on(const std::function<Tensor(const Tensor&)>& model, const Tensor& text,
               const Tensor& starts) {
  const Tensor places = expand_dims(starts, 1) + arange(context + 1);
  const Tensor windows = text[places];
  return cross_entropy(model(slice(windows, 1, 0, context)),
                       flatten(slice(windows, 1, 1, context + 1)));
}

// Row i holds the logits of the byte after i, from smoothed counts of pairs.
Tensor bigram_logits(const Tensor& text) {
  const Tensor pairs = slice(text, 0, 0, -1) * symbols + slice(text, 0, 1, text.numel());
  const Tensor counts =
      index_add(zeros({symbols * symbols}, DType::i64), 0, pairs, ones_like(pairs));
  return log(reshape(counts, {symbols, symbols}) + 0.05);
}

std::string write_sample(Gpt& gpt, size_t length) {
  std::vector<uint8_t> text = {'\n'};
  while (text.size() <= length) {
    const Tensor recent = slice(from_vector(text), 0, -context, std::ssize(text));
    const Tensor logits = gpt(recent[new_axis])[-1];
    text.push_back(multinomial(softmax(logits / 0.7, 0), 1).item<uint8_t>());
  }
  return {text.begin() + 1, text.end()};
}

int main(int argc, char** argv) try {
  std::string data = fortunes_folder;
  size_t length = 400;
  Run run(argc, argv,
          CommandLine("Trains a small transformer on a text, and writes a sample.")
              .option("--data", data, "a text file, or a folder of fortunes")
              .option("--length", length, "of the sample, in bytes"));

  const auto [train, held_out] = load_text(data, context + 1);
  fmt::print("{} bytes to train on, {} held out\n", train.numel(), held_out.numel());
  // After about eight passes over a text, the model would start to learn it by heart.
  const int64_t steps = run.steps().value_or(
      std::clamp<int64_t>(8 * train.numel() / (batch_size * context), 30, 5000));

  Gpt gpt;
  optim::AdamW adam(gpt.parameters(), {.lr = 5e-3, .beta2 = 0.99});
  adam.set_schedule(optim::warm_up(steps / 20, optim::cosine_decay(steps - steps / 20)));
  const auto step = run.compile([&](const Tensor& text) {
    adam.zero_grad();
    const Tensor loss =
        loss_on(std::ref(gpt), text, randint(0, text.numel() - context, {batch_size}));
    loss.backward();
    optim::clip_gradients(gpt.parameters(), 1);
    adam.step();
    return loss;
  });
  run.resume(gpt, adam, steps);
  while (!run.done()) run.record(step(train));

  const NoGrad no_grad;
  const Tensor table = bigram_logits(train);
  const auto bigram = [&](const Tensor& text) { return embedding(table, flatten(text)); };
  const int64_t windows = std::min((held_out.numel() - 1) / context, steps * batch_size);
  Tensor losses = zeros({2});
  for (const Tensor& starts : split(arange(windows) * context, batch_size)) {
    losses += stack({loss_on(std::ref(gpt), held_out, starts), loss_on(bigram, held_out, starts)}) *
              starts.numel() / windows;
  }
  fmt::print("\n{}\n\n", printable(write_sample(gpt, length)));
  fmt::print("held-out loss {:.3f} nats per byte; a bigram model's {:.3f}\n",
             losses[0].item<double>(), losses[1].item<double>());
} catch (const std::exception& error) {
  return report_error(error);
}
