#pragma once

#include <spool/core/random.h>
#include <spool/ops/elementwise/operand.h>

namespace spool {

// These draw from the calling thread's current generator.

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::f32);
/// Standard normal.
Tensor randn(const Shape& shape, DType dtype = DType::f32);
/// With x's shape, dtype and LoD.
Tensor rand_like(const Tensor& x);
Tensor randn_like(const Tensor& x);

/// int64, from `low` up to `high` and without it.
Tensor randint(int64_t low, int64_t high, const Shape& shape);
/// The same where a bound is an integer tensor that broadcasts to `shape`. It is not read on the
/// host.
Tensor randint(const Operand& low, const Operand& high, const Shape& shape);
/// The int64 numbers from 0 up to `count`, shuffled.
Tensor randperm(int64_t count);

}  // namespace spool
