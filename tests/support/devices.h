#pragma once

#include <set>

#include "support/testing.h"

namespace testing {

/// A device whose memory is the host's, and whose back end has the primitives alone. So on it every
/// fast path runs as its decomposition. Each call gives another one.
Device make_plain_device(bool has_float64 = true, size_t capacity = SIZE_MAX);
/// One of those for all tests.
Device plain_device();
/// The kinds of instruction, by their index, that have reached any of them.
std::set<size_t>& instructions_seen();

/// What SPOOL_TEST_DEVICE names, or else plain_device().
Device tested_device();

using Computation = std::function<std::vector<Tensor>()>;

/// The results from a fixed seed, with `device` as the default.
std::vector<Tensor> computed_on(Device device, const Computation& compute);

/// Checks that f gives `expected`, eager and compiled, on the CPU and on tested_device().
void check_in_every_way(const Function& f, const Inputs& inputs, const Tensor& expected);

/// Checks that the results lie on the device, and agree with the CPU's: integers exactly, and
/// floating numbers within so many roundings of their dtype.
void check_against_cpu(Device device, const Computation& compute, double roundings = 100);

}  // namespace testing
