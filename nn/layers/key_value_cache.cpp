#include <spool/autograd/detail/listener.h>
#include <spool/autograd/guards.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/layers/key_value_cache.h>
#include <spool/ops/binary.h>
#include <spool/ops/detail/rules.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

#include <numeric>

namespace spool::nn {
namespace {

// It is left as the system gives it, so the CPU spends no memory on steps that never come.
Tensor unfilled(const Shape& shape, const Tensor& model) {
  const detail::Aside once;
  return Tensor(detail::Array(shape, model.dtype(), model.device()));
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t capacity) : capacity_(capacity) {
  detail::check_count("KeyValueCache", "capacity", capacity, 0);
}

KeyValueCache::KeyValueCache(const KeyValueCache& other)
    : capacity_(other.capacity_),
      lengths_(other.lengths_),
      keys_(other.keys_),
      values_(other.values_) {
  std::vector<int64_t> all(lengths_.size());
  std::iota(all.begin(), all.end(), 0);
  if (!all.empty()) reorder(all);
}

void KeyValueCache::reorder(const std::vector<int64_t>& order) {
  if (order.empty()) throw ValueError("KeyValueCache: the new order is empty");
  std::vector<int64_t> lengths;
  for (const int64_t i : order) {
    if (i < 0 || i >= std::ssize(lengths_))
      throw IndexError("KeyValueCache: it holds {} sequences, so there is no sequence {}",
                       lengths_.size(), i);
    lengths.push_back(lengths_[i]);
  }
  const auto reordered = [&](const Tensor& old) {
    Tensor kept = unfilled(old.shape().with_size(0, std::ssize(order)), old);
    for (int64_t i = 0; i < std::ssize(order); ++i)
      slice(select(kept, 0, i), 1, 0, lengths[i])
          .assign(slice(select(old, 0, order[i]), 1, 0, lengths[i]));
    return kept;
  };
  std::tie(keys_, values_) = std::pair(reordered(keys_), reordered(values_));
  lease_.end();
  lengths_ = std::move(lengths);
}

std::vector<int64_t> KeyValueCache::lengths_after(const std::vector<int64_t>& steps) const {
  if (!lengths_.empty() && steps.size() != lengths_.size()) {
    throw ShapeError("KeyValueCache: it holds {} sequences, but is given {}", lengths_.size(),
                     steps.size());
  }
  std::vector<int64_t> after = steps;
  for (size_t i = 0; i < lengths_.size(); ++i) after[i] += lengths_[i];
  if (!after.empty() && std::ranges::max(after) > capacity_) {
    throw ValueError("KeyValueCache: a sequence would have {} steps, but the capacity is {}",
                     std::ranges::max(after), capacity_);
  }
  return after;
}

void KeyValueCache::truncate(int64_t length) {
  detail::check_count("KeyValueCache", "length", length, 0);
  for (int64_t& own : lengths_) own = std::min(own, length);
}

Tensor KeyValueCache::positions(const Tensor& x) const {
  Tensor own = sequence_positions(x);
  lengths_after(x.lod().lengths().back());
  if (lengths_.empty()) return own;
  const UseDevice here(x.device());
  return own + sequence_expand(from_vector(lengths_), x);
}

void KeyValueCache::make_room(const Tensor& k, const Tensor& v, int64_t sequences) {
  for (const auto& [kept, given] : {std::pair(&keys_, &k), std::pair(&values_, &v)}) {
    const Shape shape = {sequences, given->size(1), capacity_, given->size(-1)};
    if (lengths_.empty()) *kept = unfilled(shape, *given);
    if (kept->shape() != shape) {
      throw ShapeError("KeyValueCache: it holds {} heads of {} features, but is given {}",
                       kept->size(1), kept->size(3), given->shape());
    }
  }
}

Tensor KeyValueCache::attend(const Tensor& q, const Tensor& k, const Tensor& v,
                             std::optional<double> scale) {
  constexpr std::string_view op = "KeyValueCache";
  if (is_grad_enabled() && (k.requires_grad() || v.requires_grad()))
    throw TapeError("{}: no gradient can pass through it. Decode under NoGrad.", op);
  const bool is_ragged = q.rank() == 3 && !q.lod().empty();
  const auto fits = [&](const Tensor& x) {
    return x.rank() == (is_ragged ? 3 : 4) && x.size(0) == q.size(0) &&
           (is_ragged || x.size(2) == q.size(2));
  };
  if (!fits(q) || !fits(k) || !fits(v)) {
    throw ShapeError(
        "{}: q {}, k {} and v {} must all be [batch, heads, steps, features], or [rows, heads, "
        "features] with a LoD",
        op, q.shape(), k.shape(), v.shape());
  }
  detail::paired_lod(op, q.lod(), detail::paired_lod(op, k.lod(), v.lod()));
  const std::vector<int64_t> steps =
      is_ragged ? q.lod().lengths().back() : std::vector(q.size(0), q.size(2));
  const std::vector<int64_t> after = lengths_after(steps);
  make_room(k, v, std::ssize(steps));

  // Some sequences of one length, from the `first` on, as [sequences, heads, steps, features].
  const auto extend = [&](int64_t first, const Tensor& queries, const Tensor& keys,
                          const Tensor& values) {
    const auto with = [&](const Tensor& kept, const Tensor& added) {
      const Tensor all = slice(slice(kept, 0, first, first + added.size(0)), 2, 0, after[first]);
      slice(all, 2, after[first] - steps[first], after[first]).assign(added);
      return all;
    };
    return attention(queries, with(keys_, keys), with(values_, values),
                     {.causal = true, .scale = scale, .from_end = true});
  };
  Inputs results;
  if (!is_ragged && !after.empty() && std::ranges::min(after) == std::ranges::max(after)) {
    results.push_back(extend(0, q, k, v));
  } else {
    for (int64_t i = 0, row = 0; i < std::ssize(steps); row += steps[i++]) {
      const auto own = [&](const Tensor& x) {
        return is_ragged ? transpose(reshape(slice(x, 0, row, row + steps[i]),
                                             {1, steps[i], x.size(1), x.size(2)}),
                                     1, 2)
                         : slice(x, 0, i, i + 1);
      };
      const Tensor y = extend(i, own(q), own(k), own(v));
      results.push_back(is_ragged ? transpose(select(y, 0, 0), 0, 1) : y);
    }
  }
  lengths_.resize(after.size());
  for (size_t i = 0; i < after.size(); ++i) {
    if (detail::Listener* own = detail::listener())
      own->restore_on_failure(lengths_[i], lease_.token());
    lengths_[i] = after[i];
  }
  if (results.empty()) return slice(q, -1, 0, v.size(-1));
  return with_lod(results.size() == 1 ? results[0] : concat(results), q.lod());
}

}  // namespace spool::nn
