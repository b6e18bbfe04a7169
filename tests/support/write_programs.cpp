#include "support/write_programs.h"

#include <random>

namespace testing {
namespace {

class WriteProgram {
 public:
  WriteProgram(uint32_t seed, const Tensor& x, const Tensor& w, bool masks)
      : random_(seed), w_(w), masks_(masks) {
    pool_ = {sin(x), transpose(x, 0, 1) * 0.5, zeros({3, 4}, x.dtype()), clone(w)};
  }

  Tensor run() {
    for (int64_t steps = 4 + below(10); steps > 0; --steps) {
      const int64_t kind = below(10);
      if (kind < 3) {
        pool_.push_back(view_of(any()));
      } else if (kind < 5) {
        const Tensor x = any();
        pool_.push_back(below(2) == 0 ? tanh(x) : x * values_for(x.shape()));
      } else {
        write();
      }
    }
    Inputs all;
    for (const Tensor& x : pool_) all.push_back(flatten(x));
    return concat(all);
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }

  Tensor view_of(const Tensor& x) {
    if (x.rank() == 0) return expand_dims(x, 0);
    const auto axis = static_cast<int>(below(x.rank()));
    const int64_t start = below(x.size(axis));
    switch (below(8)) {
      case 0: return select(x, axis, start);
      case 1: return transpose(x, 0, axis);
      case 2: return flatten(x);
      case 3: return x.rank() < 3 ? broadcast_to(x, x.shape().with_axis(0, 2)) : x;
      case 4: return x.rank() >= 2 ? diagonal(x) : x;
      case 5: return split(x, 2, axis).back();
      default: return slice(x, axis, start, x.size(axis), 1 + below(2));
    }
  }

  // Mostly a part of some tensor of the pool, so that it may overlap the target.
  Tensor values_for(const Shape& shape) {
    if (below(6) == 0) return full({}, 0.25 * static_cast<double>(1 + below(3)), w_.dtype());
    const Shape own = below(3) == 0 && shape.rank() > 0 ? shape.without_axis(0) : shape;
    const Tensor source = flatten(any());
    if (source.numel() < own.numel()) return select(w_, 0, below(5));
    const int64_t start = below(source.numel() - own.numel() + 1);
    const Tensor part = reshape(slice(source, 0, start, start + own.numel()), own);
    return below(2) == 0 ? part : sin(part);
  }

  Tensor ids_below(int64_t size) {
    return from_vector(std::vector{below(size), below(size) - size, below(size)});
  }

  std::vector<Subscript> subscripts_for(const Tensor& x) {
    if (x.rank() == 0) return {};
    switch (below(masks_ ? 8 : 7)) {
      case 0: return {below(x.size(0))};
      case 1: return {ellipsis, Slice{below(x.size(-1))}};
      case 2: return {ids_below(x.size(0))};
      case 3: return {ellipsis, ids_below(x.size(-1))};
      case 4: return {Slice{.step = -1}};
      case 5:
        if (x.rank() < 2) return {new_axis};
        return {ids_below(x.size(0)), ellipsis, ids_below(x.size(-1))};
      case 6: return {};
      default: return {equal(reshape(arange(x.numel()), x.shape()) % 3, 0)};
    }
  }

  void write() {
    Tensor x = any();
    if (x.array().is_expanded()) x = x[0];
    if (x.array().is_expanded()) return;
    const std::vector<Subscript> at = subscripts_for(x);
    const Tensor values = values_for(x[at].shape());
    switch (below(7)) {
      case 0: x[at] += values; break;
      case 1: x[at] -= values; break;
      case 2: x[at] *= values; break;
      case 3: x[at] /= 2 + cos(values); break;
      case 4: x += tanh(x); break;
      default: x[at] = values;
    }
  }

  std::mt19937 random_;
  Tensor w_;
  bool masks_;
  std::vector<Tensor> pool_;
};

}  // namespace

Tensor run_write_program(uint32_t seed, const Tensor& x, const Tensor& w, bool masks) {
  return WriteProgram(seed, x, w, masks).run();
}

}  // namespace testing
