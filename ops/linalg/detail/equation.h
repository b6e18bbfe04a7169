#pragma once

#include <spool/autograd/inputs.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace spool::detail {

/// An einsum equation, checked against its operands.
struct Equation {
  /// One character for each axis. Those under "..." get 1, 2, ..., counted from their last.
  using Labels = std::string;

  Equation(std::string_view text, const Inputs& operands);

  /// A label's size, after broadcasting.
  int64_t size(char label) const { return sizes[static_cast<unsigned char>(label)]; }

  std::vector<Labels> inputs;
  Labels output;
  std::array<int64_t, 128> sizes;
};

}  // namespace spool::detail
