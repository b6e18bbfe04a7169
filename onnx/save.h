#pragma once

#include <spool/autograd/inputs.h>
#include <spool/nn/module.h>

#include <filesystem>
#include <string>
#include <vector>

namespace spool::onnx {

struct SaveOptions {
  std::vector<std::string> input_names = {}, output_names = {};
  std::vector<std::vector<std::string>> free_axes = {};
};

void save(const std::filesystem::path& path, nn::Layer& model, const Tensor& example,
          const SaveOptions& options = {});
void save(const std::filesystem::path& path, const Function& f, const Inputs& examples,
          const SaveOptions& options = {});

}  // namespace spool::onnx
