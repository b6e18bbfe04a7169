#pragma once

#include <spool/core/base/error.h>

#include <functional>
#include <memory>
#include <string>

namespace spool {

namespace detail {
class Observer;
}

/// An op in DebugMode made a NaN out of inputs that had none.
struct NanError : detail::FormattedError {
  using FormattedError::FormattedError;
};

struct DebugOptions {
  bool throw_on_nan = true;
  /// Takes each warning. Without it they go to the standard error stream, as set_warnings allows.
  std::function<void(const std::string&)> on_warning = {};
};

/// While it lives, on its thread:
///
/// - Each recorded op keeps its values and the user's file and line, for the Stepper, the console
///   and the pictures. Lines need debug information: -g1 is enough.
/// - The first NaN that a forward or backward pass makes throws a NanError.
/// - A line that stretches both operands across a change of rank, as `[N, 1] - [N]` does, gets a
///   warning, once in the program's life. So does the first NaN that comes in from outside.
class DebugMode : detail::Pinned {
 public:
  [[nodiscard]] DebugMode();
  [[nodiscard]] explicit DebugMode(DebugOptions options);
  ~DebugMode();

 private:
  std::shared_ptr<detail::Observer> watch_;
};

}  // namespace spool
