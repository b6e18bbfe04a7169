#include "instruction_table.h"

namespace {

template <size_t... I>
void check_that_all_were_seen(std::index_sequence<I...> /*kinds*/) {
  using detail::kernels::InstructionKinds;
  const std::array on_host = {
      detail::kernels::OnHost<std::variant_alternative_t<I, InstructionKinds>>...};
  for (size_t kind = 0; kind < on_host.size(); ++kind) {
    INFO("instruction " << kind);
    CHECK(instructions_seen().contains(kind) != on_host[kind]);
  }
}

}  // namespace

TEST_CASE("every fast path agrees with its decomposition, and the table misses no instruction") {
  instructions_seen().clear();
  for (const auto& [name, compute] : table::cases(table::all_dtypes)) {
    INFO(name);
    check_against_cpu(plain_device(), compute);
  }
  check_that_all_were_seen(
      std::make_index_sequence<std::variant_size_v<detail::kernels::InstructionKinds>>());
}

TEST_CASE("every instruction agrees with the CPU's", "[device][table]") {
  for (const auto& [name, compute] : table::cases({DType::f32, DType::i64})) {
    INFO(name);
    check_against_cpu(tested_device(), compute);
  }
}

TEST_CASE("every instruction gives the same bits twice", "[device]") {
  const Device device = tested_device();
  for (const auto& [name, compute] : table::cases({DType::f32, DType::i64})) {
    INFO(name);
    CHECK(std::ranges::equal(computed_on(device, compute), computed_on(device, compute), same));
  }
}

// Apart, since compiling all their kernels takes PoCL several minutes.
TEST_CASE("so does every instruction in the other dtypes", "[device][.slow]") {
  const Device device = tested_device();
  std::vector<DType> dtypes = table::all_dtypes;
  if (!has_float64(device)) std::erase(dtypes, DType::f64);
  for (const auto& [name, compute] : table::cases(dtypes)) {
    INFO(name);
    check_against_cpu(device, compute);
  }
}

TEST_CASE("a device counts past 32 bits", "[device][.slow]") {
  CHECK(computed_on(tested_device(), table::huge_sum)[0].item<int64_t>() == 9'000'000'000);
}

TEST_CASE("a device multiplies more matrices than one call of its library takes",
          "[device][.slow]") {
  check_against_cpu(tested_device(), [] {
    return table::Results{matmul(rand({66000, 1, 2}), rand({66000, 2, 1}))};
  });
}

TEST_CASE("a long sum on a device loses no more than a few roundings", "[device]") {
  const UseDevice there(tested_device());
  const Tensor tenths = full({30000}, 0.1);
  CHECK(near(sum(tenths), tensor(3000), 2e-6));
  CHECK(near(index_add(zeros({1}), 0, zeros({30000}, DType::i64), tenths), tensor({3000}), 2e-6));
  CHECK(near(avg_pool1d(expand_dims(tenths, 0), 15000), full({1, 2}, 0.1), 2e-6));
  CHECK(same(index_add(zeros({1}), 0, zeros({3}, DType::i64), tensor({0.1, INFINITY, 0.3})),
             tensor({INFINITY})));
}

// CLBlast takes another way once every size is a whole number of its tiles.
TEST_CASE("large products read their own matrices, at offsets, shared and in stacks", "[device]") {
  constexpr int64_t n = 896;
  const UseDevice there(tested_device());
  const Tensor w = contiguous(broadcast_to(reshape(tensor({1, 2, 3}), {3, 1, 1}), {3, n, n}));
  const auto corners = [](const Tensor& y) { return to(y[{ellipsis, -1, -1}], Device()) / n; };
  const UseDevice here{Device()};
  CHECK(same(corners(matmul(w[0], w[1])), tensor(2)));
  CHECK(same(corners(matmul(w[1], w[Slice{1, 3}])), tensor({4, 6})));
  CHECK(same(corners(matmul(w[Slice{0, 3, 2}], transpose(w[Slice{1, 3}], 1, 2))), tensor({2, 9})));
}
