#pragma once

#include <spool/nn/move_mark.h>
#include <spool/ops/layers/attention.h>

#include <vector>

namespace spool::nn {

/// The keys and values that one attention layer has seen, for decoding a few steps at a time. They
/// are written once, and read where they lie.
///
///     nn::KeyValueCache cache(1024);
///     const Tensor first = cache.attend(q, k, v);             // the prompt
///     const Tensor next = cache.attend(q_new, k_new, v_new);  // one more step
class KeyValueCache {
 public:
  /// For sequences of up to `capacity` steps. The first call fixes the count of sequences.
  explicit KeyValueCache(int64_t capacity);
  /// A copy has steps of its own, so one prompt can go on in several ways.
  KeyValueCache(const KeyValueCache& other);
  KeyValueCache& operator=(const KeyValueCache& other) { return *this = KeyValueCache(other); }
  KeyValueCache(KeyValueCache&&) = default;
  KeyValueCache& operator=(KeyValueCache&&) = default;
  ~KeyValueCache() = default;

  /// Adds k and v, and attends causally from q to all the steps so far. They are [batch, heads,
  /// steps, features], or [rows, heads, features] with one LoD, in which each sequence may bring
  /// any count of steps. k and v may have fewer heads. It refuses a step past the capacity, and a k
  /// or v that requires a gradient: call it under NoGrad.
  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v,
                std::optional<double> scale = {});

  /// Sequence i becomes what sequence order[i] was. Any may be repeated or left out, as beams are.
  void reorder(const std::vector<int64_t>& order);
  /// Forgets each sequence's steps from this one on.
  void truncate(int64_t length);

  /// The count of steps of each sequence. It is empty before the first call.
  const std::vector<int64_t>& lengths() const { return lengths_; }
  /// The positions that the rows of a tensor with a LoD would get: int64 [rows], with that LoD.
  Tensor positions(const Tensor& x) const;

 private:
  std::vector<int64_t> lengths_after(const std::vector<int64_t>& steps) const;
  void make_room(const Tensor& k, const Tensor& v, int64_t sequences);

  int64_t capacity_;
  std::vector<int64_t> lengths_;
  Tensor keys_, values_;  ///< [sequences, heads, capacity, features]
  detail::Lease lease_;
};

}  // namespace spool::nn
