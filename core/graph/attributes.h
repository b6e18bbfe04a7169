#pragma once

// What the graph has to know of each kind of instruction.
#include <spool/core/detail/words.h>
#include <spool/core/graph/step.h>

#include <optional>

namespace spool::detail::graph {

/// Appends the instruction's kind and attributes, without the live ones.
void put_instruction(Words& words, const Instruction& instruction);

/// Has the step own the list that its instruction's span shows. An equal list of `other`'s is
/// shared.
void own_lists(Step& step, const Step* other);

// Live attributes change from call to call, and a program is given them anew: the place in the
// random stream, and an optimizer's rate and count.
bool steps_weights(const Instruction& instruction);
bool is_live(const Instruction& instruction);
/// Nothing if it draws no random numbers.
std::optional<RandomState> random_state_of(const Instruction& instruction);
void set_random_state(Instruction& instruction, RandomState state);

/// Whether it may refuse the values that it is given.
bool may_fail(const Instruction& instruction);

/// "Matmul", "tanh" for a Map, "sum" for a Reduce, "Matmul+relu", and "Fused(add, tanh x2)".
std::string name_of(const Instruction& instruction);

}  // namespace spool::detail::graph
