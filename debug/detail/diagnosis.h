#pragma once

#include <spool/debug/detail/comparison.h>

namespace spool::detail {

/// Names the mistake behind an input's probes, where their errors have a known form.
std::string diagnose(const Comparison& comparison, size_t input, const std::vector<Probe>& probes);

}  // namespace spool::detail
