// Searches the lines of a file by their meaning, with a published sentence encoder.
#include <spool/models.h>
#include <spool/train.h>

#include <iostream>
#include <sstream>

using namespace spool;

int main(int argc, char** argv) try {
  std::string folder;
  std::string data = "/usr/share/games/fortunes/fortunes";
  int count = 5;
  const std::vector<std::string> words =
      CommandLine(
          "Finds the lines that are nearest to the words, or else to each line that is typed.",
          "[WORD]...")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .option("--data", data, "a UTF-8 text file")
          .option("--top", count, "the lines to show", 1)
          .parse(argc, argv);

  std::vector<std::string> lines;
  std::vector<int64_t> numbers;
  std::istringstream text(models::read_text(data));
  int64_t number = 0;
  for (std::string line; ++number, std::getline(text, line);) {
    if (line.find_first_not_of(" \t%") == std::string::npos) continue;
    lines.push_back(line);
    numbers.push_back(number);
  }
  if (lines.empty()) throw FileError("{:?} has no text", data);

  const NoGrad no_grad;
  auto model = models::load_text_encoder(folder);
  const auto tokenizer = models::Tokenizer::load(folder + "/tokenizer.json");
  // A unit vector for each text, from as much of its start as fits. No batch is padded.
  const auto embed = compile([&](std::span<const std::string> texts) {
    Inputs parts;
    for (size_t first = 0; first < texts.size(); first += 64) {
      const auto batch = texts.subspan(first, std::min<size_t>(64, texts.size() - first));
      const Tensor ids =
          tokenizer.encode_batch(batch, {.max_length = model.context(), .plain_text = true});
      parts.push_back(sequence_pool(model(ids), Pool::mean));
    }
    return normalize(concat(parts), 1);
  });
  const Tensor meanings = embed(lines);

  std::string query;
  for (const std::string& word : words) query += word + " ";
  while (!words.empty() || (std::cerr << "> " && std::getline(std::cin, query))) {
    const auto [scores, best] = topk(matmul(meanings, embed(std::span(&query, 1))[0]),
                                     std::min<int64_t>(count, std::ssize(lines)));
    for (int64_t i = 0; const int64_t line : best.to_vector<int64_t>())
      fmt::print("{:.2f}  line {}: {}\n", scores[i++].item<double>(), numbers[line],
                 printable(lines[line]));
    if (!words.empty()) break;
  }
} catch (const std::exception& error) {
  return report_error(error);
}
