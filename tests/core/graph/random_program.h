#pragma once

#include <random>

#include "support/testing.h"

namespace testing {

struct ProgramSizes {
  int64_t rows, columns;
  int ops;
  DType dtype;
};

// A function of two arguments and of the tensors that it holds. Its ops follow from the seed alone.
class RandomProgram {
 public:
  RandomProgram(uint32_t seed, ProgramSizes sizes) : seed_(seed), sizes_(sizes) {
    manual_seed(seed);
    const auto [rows, columns, ops, dtype] = sizes;
    std::mt19937 choices(seed);
    std::vector<int64_t> lengths(1 + rows / 3);
    for (int64_t row = 0; row < rows; ++row) ++lengths[choices() % lengths.size()];
    lod_ = Lod::from_lengths({lengths});
    parameters_ = {variable({columns}, dtype), variable({rows, 1}, dtype),
                   variable({lod_.sequences(), columns}, dtype),
                   variable({columns, columns}, dtype)};
    state_ = randn({rows, columns}, dtype);
  }

  std::vector<Tensor> operator()(const Tensor& x, const Tensor& y) {
    choices_.seed(seed_);
    values_ = {x * parameters_[0], y + parameters_[1]};
    for (int i = 0; i < sizes_.ops; ++i) values_.push_back(next(x, y));
    Tensor loss = mean(values_.back() * any()) + mean(any());
    if (pick(3) == 0) {
      for (const Tensor& slope : grad(loss, parameters_, {.create_graph = true}))
        loss = loss + mean(tanh(slope));
    }
    std::vector<Tensor> results = {loss.detach(), any().detach(), values_.back().detach()};
    if (pick(2) == 0) parameters_[pick(4)].zero_grad();
    loss.backward();
    values_.clear();
    if (pick(2) == 0) {
      const NoGrad no_grad;
      parameters_[0] -= 0.01 * tanh(parameters_[0].grad().defined() ? parameters_[0].grad() : loss);
    }
    return results;
  }

  // What a call leaves behind.
  std::vector<Tensor> state() const {
    std::vector<Tensor> all = {clone(state_), rand({2}, sizes_.dtype)};
    for (const Tensor& parameter : parameters_) {
      all.push_back(clone(parameter.detach()));
      if (parameter.grad().defined()) all.push_back(clone(parameter.grad()));
    }
    return all;
  }

 private:
  size_t pick(size_t count) { return choices_() % count; }
  Tensor any() { return values_[values_.size() - 1 - pick(std::min<size_t>(values_.size(), 5))]; }

  // Each is [rows, columns], smooth in what it reads, and of moderate size.
  Tensor next(const Tensor& x, const Tensor& y) {
    const auto [rows, columns, ops, dtype] = sizes_;
    const Tensor a = any();
    const Tensor b = any();
    const Tensor ragged = with_lod(a, lod_);
    switch (pick(24)) {
      case 0: return tanh(a * b);
      case 1: return a - 0.5 * b;
      case 2: return sigmoid(a) / (2 + cos(b));
      case 3: return tanh(a * parameters_[0] + parameters_[1]);
      case 4: return a - mean(b, 1, true);
      case 5: return sin(a * mean(b, 0, true));
      case 6: return a * rsqrt(mean(a * a, 1, true) + 1);
      case 7: return softmax(a, static_cast<int>(pick(2))) + cos(mean(b));
      case 8: return with_lod(sin(sequence_expand(parameters_[2], lod_) * ragged), {});
      case 9: return with_lod(sequence_expand(tanh(sequence_pool(ragged, Pool::sum)), lod_), {});
      case 10: return b * with_lod(sequence_softmax(mean(ragged, 1, true)), {});
      case 11: return dropout(a, 0.25) + 0.1 * randn_like(a);
      case 12: return tanh(matmul(a, parameters_[3]) / columns);
      case 13: return transpose(contiguous(sin(transpose(a, 0, 1))), 0, 1) + flip(b, 0);
      case 14: return contiguous(expand(sin(slice(a, 1, 0, 1)), {rows, columns})) * cos(b);
      case 15: return concat({slice(b, 1, columns / 2, columns), slice(a, 1, 0, columns / 2)}, 1);
      case 16: return where(x > y, a, sin(b)) + cast(x < 0, dtype);
      case 17: return a + sin(select(a, 0, 0) + select(a, 0, rows - 1) * select(a, 0, rows / 2));
      case 18: return reshape(tanh(reshape(a, {columns, rows}) - mean(b)), {rows, columns});
      case 19: return a + sin(logsumexp(b, 1, true)) + tanh(max(x, 1, true));
      case 20:
        return recompute(
            [](const Inputs& in) { return in[0] - mean(dropout(in[1], 0.5), 0, true); }, {a, b});
      default: return a + write_in_place(b.detach(), x);
    }
  }

  Tensor write_in_place(const Tensor& values, const Tensor& x) {
    const NoGrad no_grad;
    const int64_t rows = sizes_.rows;
    Tensor own = pick(2) == 0 ? clone(values) : full_like(values, 0.5);
    Tensor& target = pick(2) == 0 ? state_ : own;
    const Tensor before = clone(target);
    switch (pick(5)) {
      case 0: target *= 0.5; break;
      case 1: target -= mean(target, 0, true); break;
      case 2: slice(target, 0, 1, rows).assign(slice(target, 0, 0, rows - 1)); break;
      case 3: select(target, 1, 0) += tanh(select(x, 1, 0)); break;
      default: target.assign(tanh(target + values));
    }
    return tanh(target - 0.5 * before);
  }

  uint32_t seed_;
  ProgramSizes sizes_;
  std::mt19937 choices_;
  Lod lod_;
  std::vector<Tensor> parameters_, values_;
  Tensor state_;
};

}  // namespace testing
