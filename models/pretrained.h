#pragma once

#include <spool/nn/module.h>

#include <filesystem>
#include <map>
#include <string>

namespace spool::detail {
class Assembly;
}

namespace spool::models {

struct ModelOptions {
  DType weights = DType::f32;  ///< or float16 or bfloat16; the results are float32 in every case
};

/// What the loaded models share. Each comes in eval mode, and its state_dict() has the file's keys
/// and layouts.
class Pretrained : public nn::Layer {
 public:
  /// Writes a folder like the one that it came from, with the present weights, and with that one's
  /// tokenizer. Refuses a model that has other keys now, as with a LoRA that is not merged.
  void save(const std::filesystem::path& folder) const;

 private:
  friend detail::Assembly;

  std::map<std::string, std::string> files_;  ///< all but the weights, by name
  std::vector<std::string> keys_;
};

}  // namespace spool::models
