#pragma once

#include <spool/nn/module.h>

#include <filesystem>
#include <map>
#include <string>

namespace spool::detail {

/// How a model's paths relate to those of the class that transformers loads for its task.
struct ModelLayout {
  std::string task;  ///< in PEFT's word
  std::string root, peft_root;
  std::vector<std::string> head;  ///< a classifier's layers
};

}  // namespace spool::detail

namespace spool::models {

class Assembly;

struct ModelOptions {
  DType weights = DType::f32;  ///< or float16 or bfloat16; the results are float32 in every case
};

/// What the loaded models share. Each comes in eval mode, and its state_dict() has the file's keys
/// and layouts.
class Pretrained : public nn::Layer {
 public:
  /// Writes a folder like the one that it came from, with the present weights, and with that one's
  /// tokenizer, in place of any model that was there. Refuses a model that has other keys now, as
  /// with a LoRA that is not merged.
  void save(const std::filesystem::path& folder) const;

 protected:
  const detail::ModelLayout& layout() const { return layout_; }

 private:
  friend Assembly;
  friend void save_adapter(const std::filesystem::path& folder, Pretrained& model);
  friend void load_adapter(const std::filesystem::path& folder, Pretrained& model);

  std::map<std::string, std::string> files_;  ///< all but the weights, by name
  std::vector<std::string> keys_;
  detail::ModelLayout layout_;
};

/// Writes the model's LoRA updates as a folder that PEFT loads. A classifier's head goes with them,
/// and so does any other layer that is not frozen.
void save_adapter(const std::filesystem::path& folder, Pretrained& model);
/// Reads such a folder, or a file of nn::lora_state_dict(), as nn::load_lora does. A folder's
/// updates replace all earlier ones, and its whole layers are not frozen. An adapter that does not
/// fit, or is no plain LoRA, is a FileError, and the model stays as it was.
void load_adapter(const std::filesystem::path& folder, Pretrained& model);

}  // namespace spool::models
