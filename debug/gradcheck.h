#pragma once

#include <spool/autograd/inputs.h>

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace spool {

struct GradcheckOptions {
  int order = 1;               ///< 2 checks second derivatives as well
  double tolerance = 1e-5;     ///< the relative error that is allowed
  int64_t max_elements = 128;  ///< larger inputs are checked along random directions instead
  uint64_t seed = 0;           ///< for the check's own random numbers
};

struct GradcheckReport {
  enum class Verdict : uint8_t { passed, failed, nothing_to_check };

  /// Whether it passed.
  explicit operator bool() const { return verdict == Verdict::passed; }
  /// All of the below, for a person to read.
  std::string to_string() const;

  Verdict verdict = Verdict::passed;
  int order = 1;        ///< of the derivative that is wrong, or else the highest that was checked
  std::string culprit;  ///< the Operator whose backward is wrong, if one is
  std::string where;    ///< the file and line that called it, given debug information

  /// The worst element: of the culprit's input, or with no culprit, of the function's.
  int input = -1;
  std::string input_label;  ///< such as `input 1 "bias" [4]`
  std::vector<int64_t> element;
  double analytic = 0;
  double numeric = 0;

  std::string diagnosis;           ///< the likely mistake
  bool at_kink = false;            ///< the inputs lie on a kink, so it was checked just beside them
  std::vector<std::string> notes;  ///< anything else that the reader should know
};

std::ostream& operator<<(std::ostream& stream, const GradcheckReport& report);
inline std::string to_string(const GradcheckReport& report) { return report.to_string(); }

/// Compares f's gradients with finite differences, for the inputs that require a gradient, and
/// looks for the Operator at fault where they differ. It works on float64 copies, replays the same
/// random numbers in every call of f, and leaves the inputs and the generator as they were.
GradcheckReport gradcheck(const Function& f, const Inputs& inputs,
                          const GradcheckOptions& options = {});

/// The same for a loss that reaches its parameters by itself, as through a module. The built-in
/// modules' running statistics stay as they are; other state that the loss writes does not.
GradcheckReport gradcheck(const std::function<Tensor()>& loss, const Inputs& parameters,
                          const GradcheckOptions& options = {});

}  // namespace spool

template <>
struct fmt::formatter<spool::GradcheckReport> : spool::detail::Formatter<spool::GradcheckReport> {};
