#pragma once

#include <spool/io/detail/input_file.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace spool::detail::onnx {

/// Where a tensor's elements lie outside the model's file, in that file's own words.
struct ExternalPlace {
  std::string location, offset, length;
};

/// The files beside a model that hold its tensors' elements.
///
/// They have to lie in the model's folder or below it, once links are followed. A model that is
/// itself a link has two folders, the link's and the target's: in Hugging Face's cache, a model and
/// its data are both links into one folder of blobs.
class ExternalData {
 public:
  /// Refusals come from `model`, which is the file at `path`.
  ExternalData(const InputFile& model, const std::filesystem::path& path);

  /// A file that stands at the first of a tensor's bytes, and has them all. `tensor` is how a
  /// refusal speaks of it.
  InputFile open(const std::string& tensor, const ExternalPlace& place, int64_t bytes);

 private:
  std::filesystem::path find(const std::string& tensor, const std::string& location) const;

  const InputFile& model_;
  std::filesystem::path folders_[2];
  std::map<std::filesystem::path, int64_t> bytes_taken_;
};

}  // namespace spool::detail::onnx
