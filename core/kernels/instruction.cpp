#include <spool/core/kernels/instruction.h>

namespace spool::detail::kernels {

Instruction::Instruction() = default;
Instruction::Instruction(Instruction&& other) noexcept = default;
Instruction& Instruction::operator=(Instruction&& other) noexcept = default;
Instruction::~Instruction() = default;

// The defaults of these two would each bring a set of those long symbols.
Instruction::Instruction(const Instruction& other)
    : Instruction(other.visit([](const auto& each) { return Instruction(each); })) {}

Instruction& Instruction::operator=(const Instruction& other) { return *this = Instruction(other); }

}  // namespace spool::detail::kernels
