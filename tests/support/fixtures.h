#pragma once

#include "support/testing.h"

namespace testing {

/// One case of tests/fixtures/FILE.txt, which holds PyTorch's answers.
TensorMap load_fixture(const std::string& file, const std::string& name);

/// The entries whose keys start with `prefix`, without it.
TensorMap with_prefix(const TensorMap& tensors, const std::string& prefix);

/// Loads the weights of a case from `module_case` in fixture.py, runs `call` on its inputs in
/// float64, and checks the output, all the gradients and the buffers afterwards.
void agrees_with_pytorch(nn::Module& module, const TensorMap& fixture, const Function& call);
void agrees_with_pytorch(nn::Layer&& layer, const TensorMap& fixture);

}  // namespace testing
