#pragma once

#include <string>

namespace spool::detail {

/// "train.cpp:42": the innermost place on the calling thread's stack that is neither spool's nor
/// the standard library's. Empty where that code was compiled without debug information.
std::string find_call_site();

/// The same for one call, by the address that it returns to.
std::string site_of_call(const void* return_address);

/// " at train.cpp:42", or a hint on how to get that.
std::string at_site(const std::string& where);

}  // namespace spool::detail
