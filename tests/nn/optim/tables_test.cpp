// A table's gradient stays a list of rows, which some optimizers step alone.
#include "support/devices.h"

namespace {

using TableOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensor&)>;

template <class O, class Options>
TableOptimizer maker_of(Options options) {
  return [=](const Tensor& table) { return std::make_unique<O>(std::vector{table}, options); };
}

Tensor table_loss(const Tensor& table, const Tensor& ids) {
  return sum(sin(embedding(table, ids)) * table[flip(ids, 0)]);
}

}  // namespace

TEST_CASE("a step on a table's rows gives what a dense one does, at their cost", "[device]") {
  const TableOptimizer make =
      GENERATE(maker_of<optim::SGD>(optim::SGDOptions{.lr = 0.1}),
               maker_of<optim::Adagrad>(
                   optim::AdagradOptions{.lr_decay = 0.1, .initial_accumulator_value = 1}),
               maker_of<optim::Adam>(optim::AdamOptions{.lr = 0.1, .amsgrad = true, .lazy = true}),
               maker_of<optim::AdamW>(optim::AdamWOptions{.lr = 0.1, .lazy = true}));
  const UseDevice here(GENERATE(Device(), tested_device()));
  const Tensor start = randn({4000, 8});
  std::array<Tensor, 2> tables;
  for (const bool is_dense : {false, true}) {
    const Tensor table = tables[is_dense ? 1 : 0] = clone(start).set_requires_grad();
    const auto optimizer = make(table);
    for (int step = 0; step < 4; ++step) {
      const uint64_t before = detail::array_bytes_made();
      optimizer->zero_grad();
      table_loss(table, integers({step, 7, 7, 3999})).backward();
      table_loss(table, integers({7, 20 + step})).backward();
      if (is_dense) CHECK(table.grad().shape() == table.shape());
      optimizer->step();
      if (!is_dense && step > 0) CHECK(detail::array_bytes_made() - before < 4000 * 8 * 2);
    }
  }
  CHECK(near(tables[0], tables[1], 1e-6));
  CHECK(same(tables[0][Slice{30, 3999}], start[Slice{30, 3999}]));
  CHECK_FALSE(near(tables[0][7], start[7]));
}

TEST_CASE(
    "lazy Adam leaves a table's other rows and their moments, and steps all else as Adam does") {
  const int64_t rows = GENERATE(4, 100);
  const Tensor table = variable({rows, 2}), dense = variable({2, 2});
  const Tensor twin = clone(dense.detach()).set_requires_grad();
  optim::Adam lazy({table, dense}, {.lr = 0.1, .lazy = true}), plain({twin}, {.lr = 0.1});
  const auto step = [&](int row) {
    lazy.zero_grad();
    plain.zero_grad();
    (sum(embedding(table, integers({row}))) + sum(dense[row]) + sum(twin[row])).backward();
    lazy.step();
    plain.step();
  };
  step(0);
  const TensorMap state = clone(lazy.state_dict());
  const Tensor first = clone(table.detach());
  step(1);
  CHECK(same(table[0], first[0]));
  CHECK(near(table[1], first[1] - 0.1 * (0.1 / 0.19) / std::sqrt(0.001 / 0.001999), 1e-6));
  CHECK(same(lazy.state_dict().at("state.0.exp_avg")[0], state.at("state.0.exp_avg")[0]));
  CHECK(same(dense, twin));
}

TEST_CASE("listed rows join a table's other gradients, and keep their own ids") {
  const Tensor table = variable({50, 2});
  Tensor ids = integers({3, 3});
  const Tensor expected = put(zeros({50, 2}, DType::f64), {3}, 2);
  sum(embedding(table, ids)).backward();
  ids.assign(9);
  const Tensor held = table.grad();
  CHECK(same(held, expected));
  ids.assign(3);
  (sum(table[ids]) + sum(table)).backward();
  CHECK(same(held, 2 * expected + 1));

  optim::SGD with_momentum({table}, {.lr = 1, .momentum = 0.5});
  const Tensor before = clone(table.detach());
  with_momentum.zero_grad();
  sum(table[ids]).backward();
  with_momentum.step();
  CHECK(same(table, before - expected));
}
