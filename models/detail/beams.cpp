#include <spool/models/detail/beams.h>
#include <spool/models/detail/token_rules.h>
#include <spool/ops/ops.h>

#include <algorithm>
#include <cmath>

namespace spool::detail {
namespace {

struct Beam {
  std::vector<int64_t> ids;  // with the prompt
  double score = 0;          // the log probability of the new ones
};

}  // namespace

std::vector<int64_t> search_beams(models::LanguageModel& model, std::span<const int64_t> prompt,
                                  int64_t most, const models::GenerateOptions& options) {
  const auto width = static_cast<size_t>(options.beams);
  models::LanguageModel::Cache cache = model.make_cache(std::ssize(prompt) + most);
  std::vector<Beam> open = {{{prompt.begin(), prompt.end()}}};
  std::multimap<double, std::vector<int64_t>, std::greater<>> finished;
  Tensor unseen = from_vector(open[0].ids);
  for (int64_t made = 1; made <= most; ++made) {
    const Tensor odds = log_softmax(model.next_logits(unseen, cache), 1);
    Inputs totals;
    for (const Beam& beam : open)
      totals.push_back(apply_token_rules(model, odds[totals.size()], beam.ids, made - 1) +
                       beam.score);
    // Enough that `width` go on, even if each beam ends in each way.
    const int64_t count =
        std::min(options.beams * (1 + std::ssize(model.end_tokens)), odds.numel());
    const auto [best, places] = topk(concat(totals), count);
    const std::vector<double> scores = best.to_vector<double>();
    const double length = std::pow(made, options.length_penalty);

    std::vector<Beam> next;
    std::vector<int64_t> parents, tokens;
    for (size_t rank = 0; const int64_t place : places.to_vector<int64_t>()) {
      const int64_t parent = place / odds.size(1), token = place % odds.size(1);
      Beam beam = {open[parent].ids, scores[rank++]};
      if (!std::isfinite(beam.score) || next.size() == width) break;
      beam.ids.push_back(token);
      if (made < most && std::ranges::count(model.end_tokens, token) == 0) {
        next.push_back(std::move(beam));
        parents.push_back(parent);
        tokens.push_back(token);
      } else if (rank <= width) {
        finished.emplace(beam.score / length, std::vector(beam.ids.end() - made, beam.ids.end()));
        if (finished.size() > width) finished.erase(std::prev(finished.end()));
      }
    }
    open = std::move(next);
    if (open.empty() ||
        (finished.size() == width &&
         (options.early_stopping || open[0].score / length <= finished.rbegin()->first)))
      break;
    for (nn::KeyValueCache& layer : cache) layer.reorder(parents);
    unseen =
        with_lod(from_vector(tokens), Lod::from_lengths({std::vector<int64_t>(tokens.size(), 1)}));
  }
  if (finished.empty() && most > 0)
    throw ValueError("generate: no token can follow: all are banned, or the logits are NaN");
  return most > 0 ? finished.begin()->second : std::vector<int64_t>();
}

}  // namespace spool::detail
