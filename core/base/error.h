#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000
#include <fmt/format.h>  // where fmt::format has moved to
#endif

#include <stdexcept>
#include <string>

namespace spool {

/// Everything that the library throws derives from Error.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace detail {

std::string format_message(fmt::string_view format, fmt::format_args arguments);

/// fmt 12 wants a checked format string unwrapped by get(), which fmt 9 does not have.
template <class Checked>
  requires requires(Checked format) { format.get(); }
std::string format_message(const Checked& format, fmt::format_args arguments) {
  return format_message(format.get(), arguments);
}

/// An Error whose constructor formats its message.
struct FormattedError : Error {
  template <class... Args>
  explicit FormattedError(fmt::format_string<Args...> format, Args&&... arguments)
      : Error(format_message(format, fmt::make_format_args(arguments...))) {}
};

}  // namespace detail

/// Shapes that do not fit together, an impossible size, or an axis that is not there.
struct ShapeError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// A dtype that the operation does not take.
struct DTypeError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// A LoD that is malformed, missing, or different from its partner's.
struct LodError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// An index outside its axis or list.
struct IndexError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// Any other argument that the operation cannot work with.
struct ValueError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// A device that is not there or has failed, or operands that lie on two devices.
struct DeviceError : ValueError {
  using ValueError::ValueError;
};

/// Misuse of the tape, or an Operator that breaks its contract.
struct TapeError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// Memory that cannot be had.
struct MemoryError : detail::FormattedError {
  using FormattedError::FormattedError;
};

namespace detail {
/// For a std::bad_alloc from a list or a string.
[[noreturn]] void refuse_for_memory(const char* op);
}  // namespace detail

/// A file that cannot be read or written, or whose content is wrong.
struct FileError : detail::FormattedError {
  using FormattedError::FormattedError;
};

/// Where a call is allowed but is likely a mistake, spool warns on the standard error stream, once
/// for each place in the program. This turns that off or on again, for all threads.
void set_warnings(bool on);

}  // namespace spool
