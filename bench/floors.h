// The smallest rows without a framework: every size is a constant, and the code is built for this
// processor alone.
#pragma once

#include <functional>
#include <vector>

namespace bench {

/// One iteration. It returns the loss before its step, or the first output.
using Floor = std::function<float()>;

// Each takes the network's parameters in their order, then the input, then any target.
Floor tiny_floor(const std::vector<float>& values);
Floor policy_floor(const std::vector<float>& values);
Floor one_sample_floor(const std::vector<float>& values);
Floor lstm_floor(const std::vector<float>& values);

}  // namespace bench
