#include <spool/models/detail/architectures.h>
#include <spool/models/detail/harmless_keys.h>
#include <spool/models/image_classifier.h>

#include <algorithm>
#include <cmath>

namespace spool::models {
namespace {

ImagePreparation read_preparation(const JsonValue& config) {
  // An older config has these at its top level.
  const JsonValue settings = config["pretrained_cfg"] ? config["pretrained_cfg"] : config;
  ImagePreparation own;
  settings["crop_mode"].expect("center");
  if (const std::vector<JsonValue> shape = settings["input_size"].list(); !shape.empty()) {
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
    for (const JsonValue& value : settings[key].list()) values->push_back(value.number());
  }
  if (config["pretrained_cfg"]) settings.refuse_unread(detail::harmless::in_preparation);
  return own;
}

// Pillow's filters, on which the models were trained.
double filter_at(Interpolation mode, double distance) {
  const double d = std::abs(distance);
  if (mode == Interpolation::bilinear) return std::max(1 - d, 0.0);
  return d < 1 ? (1.5 * d - 2.5) * d * d + 1 : d < 2 ? -0.5 * (((d - 5) * d + 8) * d - 4) : 0;
}

// The middle `count` of what resizing x's last axis to `length` gives, rounded as Pillow rounds. A
// few of them at a time are a product with the narrow band of x that they read.
Tensor middle_resized(const Tensor& x, int64_t length, int64_t count, Interpolation mode) {
  constexpr int64_t at_once = 16;
  const double scale = static_cast<double>(x.size(-1)) / static_cast<double>(length);
  const double stretch = std::max(scale, 1.0);
  const double reach = (mode == Interpolation::bilinear ? 1 : 2) * stretch;
  // As torchvision rounds it: a half goes to the even side.
  const double start = std::nearbyint(static_cast<double>(length - count) / 2);
  const auto centre = [&](int64_t i) { return (start + static_cast<double>(i) + 0.5) * scale; };
  Inputs parts;
  for (int64_t first = 0; first < count; first += at_once) {
    const int64_t n = std::min(at_once, count - first);
    const int64_t low = std::max<int64_t>(std::llround(centre(first) - reach), 0);
    const int64_t high = std::min<int64_t>(std::llround(centre(first + n - 1) + reach), x.size(-1));
    std::vector<double> taps;
    for (int64_t place = low; place < high; ++place) {
      for (int64_t i = first; i < first + n; ++i)
        taps.push_back(filter_at(mode, (static_cast<double>(place) + 0.5 - centre(i)) / stretch));
    }
    const Tensor weights =
        from_vector(std::vector<float>(taps.begin(), taps.end()), {high - low, n});
    const Tensor band = cast(slice(x, -1, low, high), DType::f32);
    parts.push_back(round(clamp(matmul(band, weights / sum(weights, 0)), 0, 255)));
  }
  return concat(parts, -1);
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
  if (mode != Interpolation::bilinear && mode != Interpolation::bicubic)
    throw ValueError("ImagePreparation: the mode must be bilinear or bicubic");
  const UseDevice here(image.device());
  const int64_t shorter = std::min(image.size(1), image.size(2));
  const auto side = static_cast<int64_t>(static_cast<double>(size) / crop_share);
  Inputs planes;
  for (int channel = 0; channel < 3; ++channel) {
    Tensor plane = image[channel];
    for (const int axis : {2, 1})
      plane = transpose(middle_resized(plane, side * image.size(axis) / shorter, size, mode), 0, 1);
    planes.push_back((plane / 255 - mean[channel]) / stddev[channel]);
  }
  return stack(planes);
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
  Assembly assembly("load_image_classifier", folder, options, model, "", {""});
  model.prepare = read_preparation(assembly.config());
  model.architecture_ = detail::make_resnet(assembly);
  assembly.finish();
  return model;
}

}  // namespace spool::models
