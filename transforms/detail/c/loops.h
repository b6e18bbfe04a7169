#pragma once

#include <spool/core/graph/step.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace spool::detail::c {

/// One step as the body of a C function, whose sizes are all fixed.
struct Loops {
  std::string body;  ///< without indentation
  /// Its parameters, each with what to pass: an address, or a number that follows the count of
  /// calls.
  std::vector<std::pair<std::string, std::string>> parameters;
  bool is_check = false;  ///< it returns whether an index is out of range
};

/// What the header knows of an operand.
struct Addresses {
  /// Its first element's.
  std::function<std::string(const Array&)> address;
  /// Its value, if it shows one constant, and otherwise "".
  std::function<std::string(const Array&)> number;
};

/// `next` is the instruction at the next call. Nothing for one that has no form in C.
std::optional<Loops> print_loops(const graph::Step& step, const kernels::Instruction& next,
                                 const Addresses& addresses);

}  // namespace spool::detail::c
