// Seeded programs of many ops, each run eagerly and compiled from the same state, call after call.
#include <random>
#include <set>

#include "support/devices.h"

namespace {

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

// New tensors, one tensor twice, or two that overlap.
std::pair<Tensor, Tensor> arguments_for(uint32_t seed, int call, ProgramSizes sizes) {
  const Tensor table = randn({sizes.rows + 2, sizes.columns}, sizes.dtype);
  const Tensor x = slice(table, 0, call % 2, call % 2 + sizes.rows);
  if (seed % 4 == 0) return {x, slice(table, 0, 1 + call % 2, 1 + call % 2 + sizes.rows)};
  if (seed % 4 == 1 && call % 5 == 4) return {x, x};
  return {x, relaid(randn_like(x), seed % 4 == 2 ? Layout::column_major : Layout::dense)};
}

std::vector<Tensor> history_of(RandomProgram& program, const auto& call, uint32_t seed,
                               ProgramSizes sizes, int calls) {
  manual_seed(seed + 1);
  std::vector<Tensor> all;
  for (int i = 0; i < calls; ++i) {
    const auto [x, y] = arguments_for(seed, i, sizes);
    for (const Tensor& result : call(x, y)) all.push_back(result);
    for (const Tensor& part : program.state()) all.push_back(part);
  }
  return all;
}

void check_random_program(uint32_t seed, ProgramSizes sizes, int calls) {
  INFO("seed " << seed << " on " << sizes.rows << " by " << sizes.columns);
  RandomProgram eager(seed, sizes);
  const std::vector<Tensor> expected = history_of(eager, std::ref(eager), seed, sizes, calls);

  RandomProgram program(seed, sizes);
  const auto compiled = compile(std::ref(program));
  const std::vector<Tensor> found = history_of(program, compiled, seed, sizes, calls);
  INFO(compiled.summary());
  CHECK((compiled.stats().replays > 0 || contains(compiled.summary(), "recompute")));
  const double tolerance = sizes.dtype == DType::f64 ? 1e-9 : 2e-3;
  CHECK(std::ranges::equal(found, expected, [&](const Tensor& a, const Tensor& b) {
    return near(a + 1, b + 1, tolerance) && a.lod() == b.lod();
  }));

  RandomProgram again(seed, sizes);
  const auto recorded = [&](const Tensor& x, const Tensor& y) {
    return compile(std::ref(again))(x, y);
  };
  const ThreadLimit one(1);
  CHECK(std::ranges::equal(found, history_of(again, recorded, seed, sizes, calls), same));
}

}  // namespace

TEST_CASE("random programs give what they give eagerly, and the same bits recorded or replayed") {
  constexpr std::array<std::pair<int64_t, int64_t>, 8> shapes = {
      {{5, 3}, {1, 1}, {7, 1}, {1, 9}, {8, 8}, {6, 3}, {33, 17}, {12, 40}}};
  for (uint32_t seed = 0; seed < (SPOOL_SANITIZED ? 24 : 160); ++seed) {
    const auto [rows, columns] = shapes.at(seed / 3 % shapes.size());
    check_random_program(seed, {rows, columns, 14, seed % 5 == 0 ? DType::f32 : DType::f64}, 9);
  }
}

TEST_CASE("so do random programs over many blocks") {
  constexpr std::array<std::pair<int64_t, int64_t>, 4> shapes = {
      {{1100, 64}, {14000, 3}, {300, 130}, {40000, 1}}};
  for (uint32_t seed = 200; seed < (SPOOL_SANITIZED ? 204 : 216); ++seed) {
    const auto [rows, columns] = shapes.at(seed / 2 % shapes.size());
    check_random_program(seed, {rows, columns, 8, DType::f64}, 6);
  }
}

TEST_CASE("so do random programs on a device", "[device]") {
  const UseDevice there(tested_device());
  for (uint32_t seed = 300; seed < 303; ++seed)
    check_random_program(seed, {9, 37, 8, DType::f32}, 6);
}

TEST_CASE("so do many more", "[device][.slow]") {
  const UseDevice there(tested_device());
  for (uint32_t seed = 400; seed < 460; ++seed)
    check_random_program(seed, {1 + seed % 11 * 30, 1 + seed % 7 * 50, 12, DType::f32}, 6);
}

TEST_CASE("every registered Operator runs compiled, with its gradients") {
  for (const OpEntry& entry : registered_ops()) {
    for (const Sample& sample : entry.samples) {
      INFO(entry.name);
      const auto both = [&](const Inputs& in) {
        const Tensor y = sample.call(in);
        std::vector<Tensor> results = grad(y, in, {.seed = randn_like(y)});
        results.push_back(y.detach());
        return results;
      };
      const auto compiled = compile(both);
      for (uint64_t call = 0; call < 4; ++call) {
        const std::vector<Tensor> inputs = sample.draw();
        manual_seed(call);
        const std::vector<Tensor> expected = both(inputs);
        manual_seed(call);
        CHECK(std::ranges::equal(compiled(inputs), expected, [](const Tensor& a, const Tensor& b) {
          return near(a, b, 1e-12) && a.lod() == b.lod();
        }));
      }
      INFO(compiled.summary());
      const bool is_empty =
          std::ranges::any_of(sample.shapes, [](const Shape& x) { return x.numel() == 0; });
      const std::set<std::string> factorising = {"Cholesky", "Eigh",  "Inverse", "LogDet",
                                                 "Qr",       "Solve", "Svd"};
      const bool is_ordinary = entry.name == "Recompute" || entry.name == "Vmap" ||
                               (factorising.contains(entry.name) && !is_empty);
      CHECK(compiled.stats().replays == (is_ordinary ? 0 : 3));
    }
  }
}
