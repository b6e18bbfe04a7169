#include <spool/core/kernels/fast_paths/rows.h>
#include <spool/core/kernels/primitives/reduce.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/detail/sequences.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/indexing.h>

namespace spool {
namespace {

class WithLod final : public Operator {
 public:
  explicit WithLod(Lod lod) : lod_(std::move(lod)) {}

  std::string_view name() const override { return "WithLod"; }
  bool is_view() const override { return true; }

  Tensor forward(Inputs in) override {
    if (!lod_.empty() && (in[0].rank() == 0 || in[0].size(0) != lod_.rows())) {
      throw LodError("with_lod: the LoD {} covers {} rows, but the tensor is {}", lod_, lod_.rows(),
                     in[0].shape());
    }
    return Tensor(in[0].array(), lod_);
  }

  Gradients backward(const Tensor& grad) override { return {grad}; }

 private:
  Lod lod_;
};

// Row i of x fills run i of the result: a broadcast in which each row stretches by its own count.
class SequenceExpand final : public Operator {
 public:
  explicit SequenceExpand(Lod lod) : lod_(std::move(lod)) {}

  std::string_view name() const override { return "SequenceExpand"; }

  Tensor forward(Inputs in) override {
    const Tensor& x = in[0];
    if (lod_.empty()) throw LodError("sequence_expand: y has no LoD. Give it one with with_lod().");
    if (x.rank() == 0 || x.size(0) != lod_.sequences()) {
      throw ShapeError(
          "sequence_expand: x is {}, but needs one row for each of the {} sequences in {}",
          x.shape(), lod_.sequences(), lod_);
    }
    return Tensor(kernels::repeat_rows(x.array(), lod_.level(-1)), lod_);
  }

  Gradients backward(const Tensor& grad) override;

 private:
  Lod lod_;
};

// The sum of each run. It and SequenceExpand are each other's backward.
class SequenceSum final : public Operator {
 public:
  explicit SequenceSum(Lod lod) : lod_(std::move(lod)) {}

  std::string_view name() const override { return "SequenceSum"; }

  Tensor forward(Inputs in) override {
    return Tensor(kernels::reduce_segments(kernels::Reducer::sum, in[0].array(), lod_.level(-1)));
  }

  Gradients backward(const Tensor& grad) override { return {sequence_expand(grad, lod_)}; }

 private:
  Lod lod_;
};

Gradients SequenceExpand::backward(const Tensor& grad) {
  return {perform<SequenceSum>({grad}, lod_)};
}

}  // namespace

Tensor detail::sum_sequences(const Tensor& x, const Lod& lod) {
  return perform<SequenceSum>({x}, lod);
}

Tensor with_lod(const Tensor& x, const Lod& lod) { return perform_view<WithLod>(x, lod); }

Tensor sequence_expand(const Tensor& x, const Lod& lod) {
  return perform<SequenceExpand>({x}, lod);
}

Tensor sequence_expand(const Tensor& x, const Tensor& y) { return sequence_expand(x, y.lod()); }

Tensor sequence_repeat(const Tensor& x, const Tensor& y, int level) {
  if (y.lod().empty())
    throw LodError("sequence_repeat: y has no LoD. Give it one with with_lod().");
  if (level < -y.lod().levels() || level >= y.lod().levels()) {
    throw LodError("sequence_repeat: y's LoD {} has no level {}", y.lod(), level);
  }
  if (transcribing()) {
    return transcribe("sequence_repeat", {x}, {level, y.lod()},
                      [&] { return sequence_repeat(x, y, level); });
  }
  const std::span<const int64_t> copies = y.lod().level(level);
  const int64_t count = y.lod().sequences(level);
  if (x.rank() == 0 || (x.lod().empty() ? x.size(0) : x.lod().sequences()) != count) {
    throw ShapeError(
        "sequence_repeat: x is {} with the LoD {}, but needs a sequence (or with no LoD, a row) "
        "for each of the {} entries in level {} of {}",
        x.shape(), x.lod(), count, level, y.lod());
  }
  if (x.lod().empty()) {
    return with_lod(sequence_expand(x, Lod::from_offsets({{copies.begin(), copies.end()}})), {});
  }

  const std::span<const int64_t> starts = x.lod().level(-1);
  std::vector<int64_t> rows;
  std::vector<int64_t> offsets = {0};
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t copy = copies[i]; copy < copies[i + 1]; ++copy) {
      for (int64_t row = starts[i]; row < starts[i + 1]; ++row) rows.push_back(row);
      offsets.push_back(std::ssize(rows));
    }
  }
  return index_select(
      x, 0,
      with_lod(Tensor(kernels::table(rows, x.device())), Lod::from_offsets({std::move(offsets)})));
}

detail::Entries detail::sequence_ops() {
  // Sequences of 2, 0, 3, 2, 0, 3, ... rows.
  static const auto ragged = [](int64_t count) {
    std::vector<int64_t> lengths(count);
    for (int64_t i = 0; i < count; ++i) lengths[i] = std::array{2, 0, 3}[i % 3];
    return Lod::from_lengths({lengths});
  };
  const auto labelled = [](const Tensor& x) {
    return with_lod(x, Lod::from_lengths({{0, x.size(0)}}));
  };
  const auto expanded = [](const Tensor& x) { return sequence_expand(x, ragged(x.size(0))); };
  const auto summed = [](const Tensor& x) {
    const Lod halves = Lod::from_lengths({{x.size(0) / 2, 0, x.size(0) - x.size(0) / 2}});
    return perform<SequenceSum>({x}, halves);
  };
  return {
      {"SequenceExpand",
       "dx[i] = the sum of g over run i, and 0 for an empty run",
       {{expanded, {{3, 2}}}, {expanded, {{4}}}, {expanded, {{0, 2}}}, {expanded, {{2, 0}}}}},
      {"SequenceSum",
       "dx = sequence_expand(g, lod)",
       {{summed, {{5, 2}}}, {summed, {{3}}}, {summed, {{0, 2}}}}},
      {"WithLod", "dx = g", {{labelled, {{3, 2}}}, {labelled, {{0, 2}}}}},
  };
}

}  // namespace spool
