#pragma once

#include <spool/models/pretrained.h>
#include <spool/ops/layers/resampling.h>

namespace spool::detail {
struct ImageArchitecture;
}

namespace spool::models {

/// How a model wants its pictures: resized so that the shorter side is `size / crop_share`, cut to
/// a square at the centre, and normalized.
struct ImagePreparation {
  /// uint8 [3, height, width] to float32 [3, size, size].
  Tensor operator()(const Tensor& image) const;

  int64_t size = 224;
  double crop_share = 0.875;
  Interpolation mode = Interpolation::bicubic;
  std::vector<double> mean = {0.485, 0.456, 0.406};  ///< of values in 0 .. 1
  std::vector<double> stddev = {0.229, 0.224, 0.225};
};

/// One of timm's ResNets. It takes prepared images, [batch, 3, height, width], and gives logits.
class ImageClassifier : public Pretrained {
 public:
  Tensor forward(const Tensor& images) override;
  /// What its last layer takes: [batch, width].
  Tensor features(const Tensor& images);

  /// From the folder's config.json. Call it on each image.
  ImagePreparation prepare;

 private:
  friend ImageClassifier load_image_classifier(const std::filesystem::path& folder,
                                               ModelOptions options);
  ImageClassifier() = default;

  std::shared_ptr<detail::ImageArchitecture> architecture_;
};

/// From a folder, as for load_language_model.
ImageClassifier load_image_classifier(const std::filesystem::path& folder,
                                      ModelOptions options = {});

}  // namespace spool::models
