#include <spool/core/kernels/cpu/fused/machine_code.h>
#include <spool/core/kernels/cpu/fused/x86.h>
#include <spool/core/kernels/primitives/map.h>
#include <spool/core/kernels/primitives/terms.h>

#include <fmt/ranges.h>

#include <random>

#include "support/testing.h"

namespace {

using detail::kernels::Formula;
using detail::kernels::cpu::Arithmetic;

// Random formulas of arithmetic on windows, rows, columns and numbers. Some results are kept.
Inputs random_arithmetic(uint32_t seed, const Inputs& operands) {
  std::mt19937 choices(seed);
  Inputs values = operands, kept;
  for (size_t count = 2 + choices() % 60; count > 0; --count) {
    auto formula = Formula::equal;
    while (!detail::kernels::cpu::is_arithmetic(formula))
      formula = static_cast<Formula>(choices() % detail::kernels::table_size);
    std::vector<const detail::Array*> inputs(detail::kernels::terms_of(formula).inputs);
    for (auto& input : inputs)
      input = &values[choices() % 2 == 0 ? values.size() - 1 : choices() % values.size()].array();
    values.push_back(Tensor(detail::kernels::map(formula, {inputs.data(), inputs.size()})));
    if (count == 1 || choices() % 5 == 0) kept.push_back(values.back());
  }
  return kept;
}

TEST_CASE("fused arithmetic gives the bits of its single formulas, at any width") {
  on_every_instruction_set([] {
    for (uint32_t seed = 0; seed < 120; ++seed) {
      INFO("seed " << seed);
      const DType dtype = seed % 3 == 0 ? DType::f64 : DType::f32;
      const int64_t rows = 33 + seed % 7 * 20, columns = 8 + seed % 41;
      const auto numbers = [&](const Shape& shape) {
        const Tensor edges = tensor({0.0, -0.0, 1, 3, INFINITY, -INFINITY, NAN}, dtype);
        return where(rand(shape) < 0.1, edges[randint(0, 7, shape)], 3 * randn(shape, dtype));
      };
      const Inputs operands = {numbers({columns}), numbers({rows, 1}), randn({}, dtype),
                               slice(numbers({rows, columns + 3}), 1, 1, columns + 1),
                               numbers({rows, columns})};
      const Inputs eager = random_arithmetic(seed, operands);
      const auto compiled = compile(random_arithmetic);
      compiled(seed, operands);
      const Inputs fused = compiled(seed, operands);
      for (size_t i = 0; i < eager.size(); ++i) REQUIRE(same(fused[i], eager[i]));
    }
  });
}

TEST_CASE("arithmetic that needs too many registers gets no code") {
  const auto sum_of = [](uint32_t terms) {
    Arithmetic sum{DType::f32, terms};
    sum.planes.resize(terms + 1, Arithmetic::Lie::dense);
    for (uint32_t i = 1; i < terms; ++i)
      sum.steps.push_back({Formula::add, {i, i == 1 ? 0 : terms + i - 2}, i + 1 == terms});
    return assemble(sum, 32);
  };
  CHECK(!sum_of(9).empty());
  CHECK(sum_of(10).empty());
}

// No processor with AVX-512 is needed for these. The bytes are what objdump reads as the comments.
TEST_CASE("instructions on 64 bytes are encoded as the manuals say") {
  namespace x86 = detail::kernels::cpu::x86;
  const auto encoded = [](x86::Opcode opcode, int reg, int first, x86::Operand second) {
    x86::Assembler assembler;
    assembler.vector(opcode, 64, reg, first, second);
    return fmt::format("{:02x}", fmt::join(assembler.code, " "));
  };
  // vaddps zmm9, zmm2, zmm12
  CHECK(encoded({0, 1, false, 0x58}, 9, 2, {12}) == "62 51 6c 48 58 cc");
  // vmovupd zmm3, [r13 + rax]
  CHECK(encoded({1, 1, true, 0x10}, 3, 0, x86::memory(x86::r13, 0, x86::rax)) ==
        "62 d1 fd 48 10 9c 05 00 00 00 00");
  // vpmovm2d zmm10, k1
  CHECK(encoded({2, 2, false, 0x38}, 10, 0, {1}) == "62 72 7e 48 38 d1");
}

}  // namespace
