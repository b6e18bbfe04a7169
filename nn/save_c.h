#pragma once

#include <spool/nn/module.h>
#include <spool/transforms/save_c.h>

namespace spool {

/// The model's forward pass, in evaluation mode.
void save_c(const std::filesystem::path& header, nn::Layer& model, const Tensor& example,
            const COptions& options = {});

}  // namespace spool
