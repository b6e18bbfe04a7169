#pragma once

#include <spool/autograd/tensor.h>

namespace spool::detail {

/// Checks that `target` can be written in place from values of `source`'s shape.
void check_writable(std::string_view op, const Tensor& target, const Shape& source);

/// `source`, or a copy of it where writing `target` would change it half way.
Array apart_from(const Array& target, const Array& source);

}  // namespace spool::detail
