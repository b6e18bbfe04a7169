#pragma once

#include <spool/core/graph/step.h>

namespace spool::detail::graph {

/// How step `index` of a trace differs from that of an earlier one, in words for a user; or "".
std::string find_difference(const Trace& earlier, const Trace& trace, size_t index);

}  // namespace spool::detail::graph
