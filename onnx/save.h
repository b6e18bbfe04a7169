#pragma once

// Writing a model or a function as an ONNX file.

#include <spool/autograd/inputs.h>
#include <spool/nn/module.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace spool::onnx {

struct SaveOptions {
  /// By default "input" and "output", or where there are several, "input_0" and so on.
  std::vector<std::string> input_names = {}, output_names = {};
  /// For each input, a name for each of its first axes, or "" for one whose size is fixed. Axes of
  /// one name have one size. By default, axis 0 is "batch" in every input where it has the size
  /// that it has in the first. Axis 0 of a ragged input counts its sequences, whose lengths are
  /// free.
  std::vector<std::vector<std::string>> free_axes = {};
  /// A promise that no free axis will be larger, so that what the function does there is not tried.
  int64_t largest_size = INT64_MAX;
};

/// Writes the model in evaluation mode, at opset 18, with its parameters and buffers under their
/// state_dict() names. A ragged tensor `x` becomes its rows `x` and the int64 list `x_offsets`.
///
/// The model is called, without computing, at each size of a free axis up to 1,024 and at many far
/// beyond. What ONNX cannot express is refused with the op and the line, and a file that was at
/// `path` then stays.
void save(const std::filesystem::path& path, nn::Layer& model, const Tensor& example,
          const SaveOptions& options = {});
/// For any function of tensors. Call eval() on the modules that it uses.
void save(const std::filesystem::path& path, const Function& f, const Inputs& examples,
          const SaveOptions& options = {});
/// For a function with several results.
void save(const std::filesystem::path& path, const std::function<std::vector<Tensor>(Inputs)>& f,
          const Inputs& examples, const SaveOptions& options = {});

}  // namespace spool::onnx
