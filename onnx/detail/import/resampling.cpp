// Resizing, and reading images at the points of a grid.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

// Keys' cubic kernel at a distance of at most 1, and from there to 2: for numbers and for tensors.
auto cubic_near(const auto& d, double a) { return ((a + 2) * d - (a + 3)) * d * d + 1; }
auto cubic_far(const auto& d, double a) { return a * (((d - 5) * d + 8) * d - 4); }

// The indices and weights are listed on the host.
constexpr int64_t longest_resized_axis = 1 << 24;

// What becomes of one axis.
struct Stretch {
  int axis;
  int64_t from, to = 0;
  double scale = 1;
  double exact = 0;           ///< `to` before it was rounded
  double start = 0, end = 1;  ///< the part that is cropped
};

class Resize {
 public:
  explicit Resize(Binding& node)
      : mode_(node.choice("mode", {"nearest", "linear", "cubic"})), has_roi_(node.opset() >= 11) {
    node.mark(Use::setting, {1, 2, 3});
    if (!has_roi_) return;
    transform_ =
        node.choice("coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ =
        node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    policy_ = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    axes_ = node.integers("axes");
    cubic_a_ = node.real("cubic_coeff_a", -0.75F);
    beyond_ = node.real("extrapolation_value", 0);
    excludes_outside_ = node.flag("exclude_outside");
    antialias_ = node.flag("antialias");
  }

  Tensor operator()(const Arguments& in) const {
    Tensor y = in[0];
    const std::vector<Stretch> all = stretches(in);
    for (const Stretch& s : all) {
      if (s.scale == 1 && s.from == s.to && !crops()) continue;
      y = mode_ == "nearest" ? nearest(y, s) : blended(y, s);
    }
    for (const Stretch& s : crops() ? all : std::vector<Stretch>()) {
      std::vector<bool> is_inside(s.to);
      for (int64_t i = 0; i < s.to; ++i)
        is_inside[i] = source(s, i) >= 0 && source(s, i) <= s.from - 1;
      y = where(along(from_vector(is_inside), s.axis, y), y, beyond_);
    }
    if (is_floating(in.dtype(0)) || mode_ == "nearest") return cast(y, in.dtype(0));
    // A cubic overshoots.
    return cast(round(in.dtype(0) == DType::u8 ? clamp(y, 0, 255) : y), in.dtype(0));
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  std::vector<Stretch> stretches(const Arguments& in) const {
    const std::vector<int> axes = axes_or_all(axes_, in[0]);
    const size_t count = axes.size();
    const Integers sizes = in.sizes(3);
    std::vector<double> scales = in.reals(has_roi_ ? 2 : 1);
    require_length(sizes.empty() ? "scales" : "sizes", scales.size() + sizes.size(), count);
    if (!sizes.empty() && !scales.empty()) throw ValueError("it has both scales and sizes");
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t from = in[0].size(axes[i]);
      scales.push_back(sizes[i] == from ? 1 : static_cast<double>(sizes[i]) / from);
    }
    if (!sizes.empty() && policy_ != "stretch")
      scales.assign(count,
                    policy_ == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
    const std::vector<double> roi = crops() ? in.reals(1) : std::vector<double>();
    if (crops()) require_length("roi", roi.size(), 2 * count);

    std::vector<Stretch> all;
    for (size_t i = 0; i < count; ++i) {
      Stretch s = {.axis = axes[i], .from = in[0].size(axes[i]), .scale = scales[i]};
      s.exact = sizes.empty() || policy_ != "stretch" ? s.scale * s.from : sizes[i];
      if (!(s.scale > 0 && (s.scale == 1 || s.exact <= longest_resized_axis)))
        throw ValueError("an axis of {} cannot be scaled by {}", s.from, s.scale);
      // A scale is a float32, whose product with a size may lie just below a whole number.
      s.to = static_cast<int64_t>(sizes.empty() && s.scale != 1 ? static_cast<float>(s.exact)
                                                                : s.exact + 0.5);
      if (crops()) std::tie(s.start, s.end) = std::pair(roi[i], roi[count + i]);
      if (!std::isfinite(s.start - s.end)) throw ValueError("the roi is not finite");
      all.push_back(s);
    }
    return all;
  }

  // Where index i of the result lies in the input.
  double source(const Stretch& s, int64_t i) const {
    const double centre = (i + 0.5) / s.scale - 0.5;
    if (transform_ == "half_pixel") return centre;
    if (transform_ == "half_pixel_symmetric") return centre + s.from * (1 - s.to / s.exact) / 2;
    if (transform_ == "pytorch_half_pixel") return s.to > 1 ? centre : 0;
    if (transform_ == "tf_half_pixel_for_nn") return centre + 0.5;
    if (transform_ == "asymmetric") return i / s.scale;
    const double last = s.from - 1;
    if (s.to == 1) return crops() ? (s.start + s.end) / 2 * last : 0;
    return s.start * last + i * (s.end - s.start) * last / (s.to - 1);
  }

  Tensor nearest(const Tensor& x, const Stretch& s) const {
    Integers indices(s.to);
    for (int64_t i = 0; i < s.to; ++i) {
      // In float32, a place that should be whole or halfway is so.
      const auto at = static_cast<float>(source(s, i));
      // Before opset 11, onnxruntime rounds up where it shrinks.
      const double rounded = !has_roi_ && s.scale < 1           ? std::ceil(at)
                             : rounding_ == "floor"             ? std::floor(at)
                             : rounding_ == "ceil"              ? std::ceil(at)
                             : rounding_ == "round_prefer_ceil" ? std::floor(at + 0.5)
                                                                : std::ceil(at - 0.5);
      indices[i] = std::clamp<int64_t>(convert<int64_t>(rounded), 0, s.from - 1);
    }
    return index_select(x, s.axis, from_vector(indices));
  }

  double weight_at(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    if (distance <= 1) return cubic_near(distance, cubic_a_);
    return distance < 2 ? cubic_far(distance, cubic_a_) : 0;
  }

  Tensor blended(const Tensor& x, const Stretch& s) const {
    if (s.to == 0) return slice(x, s.axis, 0, 0);
    const double squeeze = antialias_ ? std::min(s.scale, 1.0) : 1;
    const auto radius = static_cast<int64_t>(std::ceil((mode_ == "linear" ? 1 : 2) / squeeze));
    if (radius > longest_resized_axis) throw ValueError("the scale {} is too small", s.scale);
    Integers indices;
    std::vector<double> weights;
    for (int64_t i = 0; i < s.to; ++i) {
      const double at = std::clamp<double>(source(s, i), -1, s.from);
      const int64_t first = static_cast<int64_t>(std::floor(at)) - radius + 1;
      double total = 0;
      for (int64_t tap = first; tap < first + 2 * radius; ++tap) {
        indices.push_back(std::clamp<int64_t>(tap, 0, s.from - 1));
        const bool counts = !excludes_outside_ || tap == indices.back();
        total += weights.emplace_back(counts ? weight_at(std::abs(tap - at) * squeeze) : 0);
      }
      for (double& weight : std::span(weights).last(2 * radius)) weight /= total;
    }
    const Tensor factors = x.dtype() == DType::f64
                               ? from_vector(weights)
                               : from_vector(std::vector<float>(weights.begin(), weights.end()));
    const Tensor terms = index_select(x, s.axis, from_vector(indices)) * along(factors, s.axis, x);
    return sum(unflatten(terms, s.axis, {s.to, 2 * radius}), s.axis + 1);
  }

  std::string mode_;
  bool has_roi_;
  // As they were before opset 11.
  std::string transform_ = "asymmetric", rounding_ = "floor", policy_ = "stretch";
  Integers axes_;
  double cubic_a_ = -0.75, beyond_ = 0;
  bool excludes_outside_ = false, antialias_ = false;
};

Action upsample(Binding& node) {
  if (node.opset() > 10) node.refuse("after opset 10");
  node.was_attribute(1, "scales", 9);
  return Resize(node);
}

class GridSample {
 public:
  explicit GridSample(Binding& node)
      : mode_(node.opset() < 20 ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                : node.choice("mode", {"linear", "nearest", "cubic"})),
        padding_(node.choice("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(node.flag("align_corners")) {}

  Tensor operator()(const Arguments& in) const {
    const Tensor x = in[0], grid = in[1];
    require_rank("the input", x, 3, 5);
    const int axes = x.rank() - 2;
    if (grid.rank() != x.rank() || grid.size(0) != x.size(0) || grid.size(-1) != axes)
      throw ShapeError("the grid {} does not fit the input {}", grid.shape(), x.shape());
    if (axes == 2 && mode_.ends_with("linear") && padding_ == "zeros" && !aligns_corners_)
      return grid_sample(x, grid);

    // [batch, 1, points, axes], whose last axis starts with x's last.
    const Tensor points = expand_dims(flatten(grid, 1, axes), 1);
    std::vector<Tap> taps = {{zeros({}, DType::i64), ones({}, grid.dtype())}};
    for (int i = 0; i < axes; ++i) {
      const int64_t size = x.size(2 + i);
      std::vector<Tap> joined;
      for (const Tap& own : taps_along(select(points, -1, axes - 1 - i), size)) {
        for (const Tap& outer : taps)
          joined.push_back({outer.place * size + own.place, outer.weight * own.weight});
      }
      taps = std::move(joined);
    }
    const Tensor pixels = flatten(x, 2);
    const Shape shape = pixels.shape().with_size(2, points.size(2));
    Tensor y = zeros({}, grid.dtype());
    for (const auto& [place, weight] : taps)
      y = y + gather(pixels, 2, broadcast_to(place, shape)) * weight;
    return cast(unflatten(y, 2, grid.shape().between(1, axes + 1)), x.dtype());
  }

 private:
  struct Tap {
    Tensor place, weight;
  };

  std::vector<Tap> taps_along(const Tensor& coordinate, int64_t size) const {
    const Tensor at = (coordinate + 1) * ((aligns_corners_ ? size - 1 : size) / 2.0) -
                      (aligns_corners_ ? 0 : 0.5);
    if (mode_ == "nearest") return {tap(round(at), ones_like(at), size)};
    const Tensor left = floor(at), t = at - left;
    if (mode_.ends_with("linear")) return {tap(left, 1 - t, size), tap(left + 1, t, size)};
    constexpr double a = -0.75;
    return {tap(left - 1, cubic_far(t + 1, a), size), tap(left, cubic_near(t, a), size),
            tap(left + 1, cubic_near(1 - t, a), size), tap(left + 2, cubic_far(2 - t, a), size)};
  }

  Tap tap(const Tensor& at, const Tensor& weight, int64_t size) const {
    const Tensor index = cast(at, DType::i64);
    if (padding_ == "reflection" && size > 1) {
      const int64_t period = 2 * (aligns_corners_ ? size - 1 : size);
      const Tensor turned = index % period;
      return {minimum(turned, period - (aligns_corners_ ? 0 : 1) - turned), weight};
    }
    const Tensor inside = clamp_max(clamp_min(index, 0), size - 1);
    return {inside, padding_ == "zeros" ? where(equal(inside, index), weight, 0) : weight};
  }

  std::string mode_, padding_;
  bool aligns_corners_;
};

}  // namespace

Entries resampling_entries() {
  return {
      {"GridSample", {2}, [](Binding& node) { return GridSample(node); }, "more than three axes"},
      {"Resize", {1, 4}, [](Binding& node) { return Resize(node); }},
      {"Upsample", {1, 2}, upsample},
  };
}

}  // namespace spool::detail::onnx::importing
