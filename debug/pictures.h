#pragma once

#include <spool/autograd/tensor.h>

#include <string>

namespace spool {

/// y's tape in Graphviz's language, from the leaves down to y.
std::string to_dot(const Tensor& y);

/// One page that steps through y's backward pass, and needs no network. It runs the pass, hooks
/// included, but leaves the tape and every grad() as they were. What was recorded in DebugMode has
/// its line and its values, and is checked numerically: the page opens on the first wrong Operator.
/// If the pass throws, the page shows it up to there.
std::string to_html(const Tensor& y, const BackwardOptions& options = {});

/// The same, written to a file. Throws a FileError.
void save_dot(const std::string& path, const Tensor& y);
void save_html(const std::string& path, const Tensor& y, const BackwardOptions& options = {});

}  // namespace spool
