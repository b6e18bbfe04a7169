#pragma once

#include <functional>
#include <string>

namespace bench {

/// The smallest networks, each beside its floor. It asks `wanted` about each one's name.
void compare_with_floors(const std::function<bool(const std::string&)>& wanted, double seconds);

}  // namespace bench
