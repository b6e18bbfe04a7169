#include <spool/models/detail/architectures.h>
#include <spool/models/text_tasks.h>

namespace spool::models {

TextArchitecture& TextTask::take_encoder(Assembly& assembly, std::optional<int64_t> own_length) {
  architecture_ = detail::make_encoder(assembly);
  max_length_ = std::min(architecture_->context,
                         own_length.value_or(tokenizer_.max_length().value_or(INT64_MAX)));
  return *architecture_;
}

Device TextTask::device() const { return parameters().at(0).device(); }

Tensor TextTask::encode(std::span<const std::string> texts) const {
  const UseDevice here(device());
  if (!prepare_) return tokenizer_.encode_batch(texts, encoding());
  std::vector<std::string> prepared;
  std::ranges::transform(texts, std::back_inserter(prepared), prepare_);
  return tokenizer_.encode_batch(prepared, encoding());
}

// In parts, so that any count of texts needs the same memory, and the states stay in the cache.
Tensor TextTask::run(const Tensor& ids, const Tensor& segments,
                     const std::function<Tensor(const Tensor&)>& finish) {
  constexpr int64_t most_rows = 1024;
  require_not_moved();
  const Tensor all = architecture_->prepare("the text model", ids).ids;
  const std::vector<int64_t> lengths = all.lod().lengths().back();
  Inputs parts;
  for (int64_t first = 0, row = 0; parts.empty() || first < std::ssize(lengths);) {
    std::vector<int64_t> some;
    const int64_t start = row;
    for (; first < std::ssize(lengths) && row - start < most_rows; ++first)
      row += some.emplace_back(lengths[first]);
    const auto part_of = [&](const Tensor& x) {
      return with_lod(slice(with_lod(x, {}), 0, start, row), Lod::from_lengths({some}));
    };
    Tokens tokens = architecture_->prepare("the text model", part_of(all));
    if (segments.defined()) tokens.segments = part_of(segments);
    parts.push_back(finish(architecture_->hidden_states(tokens)));
  }
  const Tensor whole = parts.size() == 1 ? parts[0] : concat(parts);
  return parts[0].lod().empty() ? whole : with_lod(whole, all.lod());
}

}  // namespace spool::models
