// Seeded programs of many ops, each run eagerly and compiled from the same state, call after call.
#include <set>

#include "core/graph/random_program.h"
#include "support/devices.h"

namespace {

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
      const bool is_try_cholesky = entry.name == "Cholesky" && &sample == &entry.samples[1];
      const bool is_ordinary = entry.name == "Recompute" || entry.name == "Vmap" ||
                               (factorising.contains(entry.name) && !is_empty && !is_try_cholesky);
      CHECK(compiled.stats().replays == (is_ordinary ? 0 : 3));
    }
  }
}
