// Searches the lines of a file by their meaning, with a published sentence encoder.
#include <spool/models.h>
#include <spool/train.h>

#include <iostream>
#include <sstream>

using namespace spool;

int main(int argc, char** argv) try {
  std::string folder;
  std::string data = "/usr/share/games/fortunes/fortunes";
  std::string judge_folder;
  int count = 5;
  bool reranks = false;
  const std::vector<std::string> words =
      CommandLine(
          "Finds the lines that are nearest to the words, or else to each line that is typed.",
          "[WORD]...")
          .option("--model", folder, "its folder; scripts/train.sh also takes a name on the hub")
          .option("--data", data, "a UTF-8 text file")
          .option("--top", count, "the lines to show", 1)
          .flag("--rerank", reranks,
                "order the 30 nearest lines by a model that reads each with the words")
          .option("--reranker", judge_folder,
                  "that model's folder; scripts/train.sh has one, and also takes a name")
          .parse(argc, argv);
  if (reranks && judge_folder.empty())
    throw ValueError("--rerank needs --reranker, with a model's folder");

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
  auto model = models::load_text_embedder(folder);
  std::optional<models::TextClassifier> judge;
  if (!judge_folder.empty()) judge = models::load_text_classifier(judge_folder);
  if (judge && judge->labels().size() != 1)
    throw FileError("{:?} gives {} scores, and a reranker one", judge_folder,
                    judge->labels().size());
  const Tensor meanings = normalize(model.embed(lines), 1);

  std::string query;
  for (const std::string& word : words) query += word + " ";
  while (!words.empty() || (std::cerr << "> " && std::getline(std::cin, query))) {
    const Tensor cosines = matmul(meanings, normalize(model.embed(std::span(&query, 1)), 1)[0]);
    const int64_t shown = std::min<int64_t>(count, std::ssize(lines));
    auto [scores, best] =
        topk(cosines, judge ? std::clamp<int64_t>(30, shown, std::ssize(lines)) : shown);
    if (judge) {
      std::vector<std::string> nearest;
      for (const int64_t line : best.to_vector<int64_t>()) nearest.push_back(lines[line]);
      const auto [marks, order] =
          topk(flatten(judge->logits(std::vector(nearest.size(), query), nearest)), shown);
      scores = marks;
      best = best[order];
    }
    for (int64_t i = 0; const int64_t line : best.to_vector<int64_t>())
      fmt::print("{:.2f}  line {}: {}\n", scores[i++].item<double>(), numbers[line],
                 printable(lines[line]));
    if (!words.empty()) break;
  }
} catch (const std::exception& error) {
  return report_error(error);
}
