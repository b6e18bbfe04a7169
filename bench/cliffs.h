#pragma once

#include <functional>
#include <string>

namespace bench {

/// Programs that could make compile() slow or large, each beside the plain function. It asks
/// `wanted` about each one's name.
void compare_cliffs(const std::function<bool(const std::string&)>& wanted, double seconds);

}  // namespace bench
