#pragma once

#include <spool/autograd/stepper.h>
#include <spool/debug/gradcheck.h>

#include <iosfwd>
#include <string>

namespace spool {

/// y.backward() under a console: `help` lists its commands. At `quit`, or when the input ends, the
/// rest of the pass runs. Lines, results' values and `check` need y to be computed in DebugMode.
void debug_backward(const Tensor& y, const BackwardOptions& options = {});
void debug_backward(const Tensor& y, std::istream& input, std::ostream& output,
                    const BackwardOptions& options = {});

/// A step as the console shows it: the op, its line and rule, and each gradient's shape and size.
std::string describe(const Step& step);

/// Checks one step's Operator alone, on the values that it met and a random incoming gradient. It
/// must be recorded in DebugMode.
GradcheckReport gradcheck(const Step& step, const GradcheckOptions& options = {});

}  // namespace spool
