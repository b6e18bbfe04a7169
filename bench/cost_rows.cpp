// The `cost` rows: work that is rarely a network's main cost, but must not become a cliff.
#include <spool/spool.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "rows.h"

namespace bench {
namespace {

using namespace spool;

using Call = std::function<void()>;

Row cost(const std::string& name, const std::function<Call(DType)>& prepare) {
  return {"cost/" + name,
          [=](DType dtype) {
            const auto step = [call = prepare(dtype)](const Inputs& /*none*/) {
              call();
              return std::vector<Tensor>();
            };
            return Workload{.step = step, .work = 1};
          },
          {}};
}

// On 400,000 numbers between 0 and 1.
Row on_elements(const std::string& name, const std::function<Tensor(const Tensor&)>& op) {
  return cost(name, [=](DType dtype) { return [=, x = rand({400'000}, dtype)] { op(x); }; });
}

Row with_gradient(const std::string& name, const Shape& shape,
                  const std::function<Tensor(const Tensor&)>& op) {
  return cost(name, [=](DType dtype) {
    const Tensor x = randn(shape, dtype).set_requires_grad();
    return [=, seed = randn_like(op(x))] { grad(op(x), {x}, {.seed = seed}); };
  });
}

Row segments(const std::string& name, Pool pool) {
  return cost(name, [=](DType dtype) {
    return [=, x = randn({55'000}, dtype), ids = randint(0, 5000, {55'000})] {
      segment_pool(x, ids, 5000, pool);
    };
  });
}

Row draws(const std::string& name, bool replacement) {
  return cost(name, [=](DType dtype) {
    return [=, weights = rand({100'000}, dtype)] {
      multinomial(weights, 64, {.replacement = replacement});
    };
  });
}

Row descent(int steps) {
  return cost(fmt::format("descent_{}", steps), [=](DType dtype) {
    return [=] {
      Tensor q = ones({4}, dtype).set_requires_grad();
      for (int i = 0; i < steps; ++i)
        q = q - 0.01 * grad(sum(cos(q)), {q}, {.create_graph = true})[0];
    };
  });
}

Row hooks(int steps) {
  return cost(fmt::format("hooks_{}", steps), [=](DType dtype) {
    return [=] {
      const Tensor x = ones({4}, dtype).set_requires_grad();
      for (int i = 0; i < steps; ++i) {
        const int hook = x.register_hook([](const Tensor& /*grad*/) {});
        sum(x).backward();
        x.remove_hook(hook);
      }
    };
  });
}

Row modules(int count) {
  return cost(fmt::format("modules_{}", count), [=](DType /*dtype*/) {
    return [=] {
      nn::ModuleList<> list(count, [] { return nn::Linear(1, 1); });
      list.load_state_dict(clone(list.state_dict()));
    };
  });
}

// 256 samples, each of which keeps a core busy for a millisecond.
Row epoch(int workers) {
  struct Slow {
    int64_t size() const { return 256; }
    Tensor get(int64_t index) const {
      const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
      while (std::chrono::steady_clock::now() < end) continue;
      return full({784}, index);
    }
  };
  return cost(fmt::format("workers_{}", workers), [=](DType /*dtype*/) {
    return [=] {
      for (const auto& [x] : nn::DataLoader(Slow(), {.batch_size = 16, .workers = workers})) sum(x);
    };
  });
}

}  // namespace

std::vector<Row> cost_rows() {
  std::vector<Row> rows = {
      on_elements("randn", randn_like),
      on_elements("bernoulli", bernoulli),
      on_elements("cube", [](const Tensor& x) { return pow(x, 3); }),
      on_elements("power", [](const Tensor& x) { return pow(x, 1.7); }),
      on_elements("leaky_relu", [](const Tensor& x) { return leaky_relu(x); }),
      with_gradient("cube_gradient", {400'000}, [](const Tensor& x) { return pow(x, 3); }),
      with_gradient("leaky_relu_gradient", {400'000},
                    [](const Tensor& x) { return leaky_relu(x); }),
      with_gradient("tiny_gradient", {10'000, 3, 3}, [](const Tensor& x) { return matmul(x, x); }),
      cost("tiny_products",
           [](DType dtype) { return [x = randn({10'000, 3, 3}, dtype)] { matmul(x, x); }; }),
      cost("zero_weight",
           [](DType dtype) {
             const Tensor w = randn({32, 32, 3, 3}, dtype);
             select(flatten(w), 0, 0).assign(0);
             return [w, x = randn({32, 32, 14, 14}, dtype)] { conv2d(x, w); };
           }),
      segments("segment_sum", Pool::sum),
      segments("segment_mean", Pool::mean),
      segments("segment_max", Pool::max),
      draws("multinomial", false),
      draws("multinomial_again", true),
      descent(2000),
      descent(8000),
      hooks(2000),
      hooks(20'000),
      modules(1000),
      modules(10'000),
      epoch(0),
      epoch(2),
  };
  std::ranges::move(op_rows(), std::back_inserter(rows));
  if (const char* path = std::getenv("BENCH_CSV"))
    rows.push_back(
        cost("csv", [=](DType dtype) { return [=] { load_csv(path, {.dtype = dtype}); }; }));
  return rows;
}

}  // namespace bench
