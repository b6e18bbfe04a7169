#pragma once

#include <string>
#include <vector>

namespace spool::detail {

/// The addresses that the calling thread's functions return to. Taking them is quick, and finding
/// their lines is not.
using CallStack = std::vector<void*>;
CallStack call_stack();

/// "train.cpp:42": the innermost place on the stack that is neither spool's nor
/// the standard library's. Empty where that code was compiled without debug information, or spool
/// without libdw.
std::string find_call_site(const CallStack& stack = call_stack());

/// The same for one call, by the address that it returns to.
std::string site_of_call(const void* return_address);

/// " at train.cpp:42", or a hint on how to get that.
std::string at_site(const std::string& where);

}  // namespace spool::detail
