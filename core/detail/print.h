#pragma once

#include <spool/core/array.h>

#include <string>

namespace spool::detail {

/// The elements as NumPy prints them: nested brackets, aligned columns, at most `precision`
/// decimals, and "..." in arrays of over 1,000. Lines after the first are indented by `indent`.
/// The array lies on the CPU, and its dtype is none of 16 bits.
std::string format_elements(const Array& array, int precision, int indent);

}  // namespace spool::detail
