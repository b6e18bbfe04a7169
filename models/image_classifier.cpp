#include <spool/models/detail/architectures.h>
#include <spool/models/image_classifier.h>

#include <algorithm>
#include <cmath>

namespace spool::models {
namespace {

ImagePreparation read_preparation(const detail::JsonValue& settings) {
  ImagePreparation own;
  settings["crop_mode"].expect("center");
  if (const std::vector<detail::JsonValue> shape = settings["input_size"].list(); !shape.empty()) {
    if (shape.size() != 3 || shape[0].integer() != 3 || shape[1].integer() != shape[2].integer())
      settings["input_size"].refuse_as_not_built();
    own.size = shape[1].integer();
  }
  own.crop_share = settings["crop_pct"].number(own.crop_share);
  if (settings["interpolation"].text("bicubic") != "bicubic") {
    settings["interpolation"].expect("bilinear");
    own.mode = Interpolation::bilinear;
  }
  for (const auto& [key, values] : {std::pair("mean", &own.mean), std::pair("std", &own.stddev)}) {
    if (settings[key]) values->clear();
    for (const detail::JsonValue& value : settings[key].list()) values->push_back(value.number());
  }
  return own;
}

// As torchvision rounds it: a half goes to the even side.
Tensor middle_of(const Tensor& x, int axis, int64_t size) {
  const auto start =
      static_cast<int64_t>(std::nearbyint(static_cast<double>(x.size(axis) - size) / 2));
  return slice(x, axis, start, start + size);
}

}  // namespace

Tensor ImagePreparation::operator()(const Tensor& image) const {
  if (image.dtype() != DType::u8 || image.rank() != 3 || image.size(0) != 3 || image.numel() == 0) {
    throw ShapeError("ImagePreparation: the image is {} {}, not uint8 [3, height, width]",
                     image.dtype(), image.shape());
  }
  if (size < 1 || !(crop_share >= 0.1 && crop_share <= 1) || mean.size() != 3 || stddev.size() != 3)
    throw ValueError(
        "ImagePreparation: it needs a size, a crop_share in 0.1 .. 1, three means and three "
        "stddevs");
  // The far ends of a thin strip would be resized only to be cut off.
  constexpr int64_t most_ratio = 8;
  const int64_t shorter = std::min(image.size(1), image.size(2));
  Tensor x = image;
  for (const int axis : {1, 2})
    x = middle_of(x, axis, std::min(x.size(axis), most_ratio * shorter));

  const auto side = static_cast<int64_t>(static_cast<double>(size) / crop_share);
  const Pair resized = {side * x.size(1) / shorter, side * x.size(2) / shorter};
  // Pillow, on which the models were trained, rounds after each direction.
  const auto resize = [&](const Tensor& plane, Pair to) {
    return round(clamp(interpolate(plane, to, {.mode = mode, .antialias = true}), 0, 255));
  };
  Inputs planes;
  for (int channel = 0; channel < 3; ++channel) {
    const Tensor plane = resize(
        resize(x[{new_axis, Slice{channel, channel + 1}}], {x.size(1), resized.width}), resized);
    planes.push_back((middle_of(middle_of(plane[0], 1, size), 2, size) / 255 - mean[channel]) /
                     stddev[channel]);
  }
  return concat(planes);
}

Tensor ImageClassifier::features(const Tensor& images) {
  require_not_moved();
  if (images.rank() != 4 || images.size(1) != 3 || !is_floating(images.dtype())) {
    throw ShapeError(
        "ImageClassifier: the images are {} {}, not floating [batch, 3, height, width]. Stack what "
        "prepare(image) gives.",
        images.dtype(), images.shape());
  }
  return architecture_->features(cast(images, promote(images.dtype(), DType::f32)));
}

Tensor ImageClassifier::forward(const Tensor& images) {
  const Tensor pooled = features(images);
  return (*architecture_->head)(pooled);
}

ImageClassifier load_image_classifier(const std::filesystem::path& folder, ModelOptions options) {
  ImageClassifier model;
  detail::Assembly assembly("load_image_classifier", folder, options, model, {""});
  model.prepare = read_preparation(assembly.config()["pretrained_cfg"]);
  model.architecture_ = make_resnet(assembly);
  assembly.finish();
  return model;
}

}  // namespace spool::models
