#pragma once

#include "support/testing.h"

namespace testing {

/// A seeded random program of views and writes, from x of [4, 5] and w of [5] to a list of all that
/// it has made. With `masks`, it also writes through masks that follow no values.
Tensor run_write_program(uint32_t seed, const Tensor& x, const Tensor& w, bool masks = true);

}  // namespace testing
