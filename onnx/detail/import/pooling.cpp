// Pooling. What spool's own ops cannot do is pooled along one axis after the other.
#include <spool/onnx/detail/import/windows.h>

namespace spool::detail::onnx::importing {
namespace {

class Pooling {
 public:
  explicit Pooling(Binding& node)
      : settings_(node), ceil_mode_(node.flag("ceil_mode") && !settings_.pads_by_itself()) {
    node.require("kernel_shape");
  }

  Windows over(const Tensor& x) const { return settings_.over(x, settings_.kernel()); }

  static bool is_plain(const Tensor& x, const Windows& windows) {
    const auto fits = [](const Window& window) {
      return window.dilation == 1 && window.before == window.after &&
             window.before <= window.kernel / 2;
    };
    return is_floating(x.dtype()) && windows.size() <= 2 && std::ranges::all_of(windows, fits);
  }

  Tensor plainly(const Tensor& x, const Windows& windows, decltype(max_pool1d)* along_one,
                 decltype(max_pool2d)* along_two) const {
    const Window& a = windows.front();
    const Window& b = windows.back();
    if (windows.size() == 1) return along_one(x, a.kernel, {a.stride, a.before, ceil_mode_});
    return along_two(x, {a.kernel, b.kernel},
                     {{a.stride, b.stride}, {a.before, b.before}, ceil_mode_});
  }

  // The axis becomes [places, taps]. What a window overhangs lies beyond the padding.
  Tensor taps(const Tensor& x, int axis, const Window& window, Scalar padding,
              Scalar beyond) const {
    const int64_t places = window.places(x.size(axis), ceil_mode_);
    Tensor wide = padded(x, axis, window.before, window.after, padding);
    const int64_t needed = (places - 1) * window.stride + window.reach();
    wide = padded(wide, axis, 0, std::max<int64_t>(needed - wide.size(axis), 0), beyond);
    const Tensor seen =
        expand_dims(arange(places) * window.stride, 1) + arange(window.kernel) * window.dilation;
    return unflatten(index_select(wide, axis, flatten(seen)), axis, seen.shape());
  }

  Tensor sums(Tensor x, const Windows& windows) const {
    for (int axis = 2; axis < x.rank(); ++axis)
      x = sum(taps(x, axis, windows[axis - 2], 0, 0), axis + 1);
    return x;
  }

  // Of the elements in each window.
  Tensor counts(const Tensor& x, const Windows& windows, bool with_padding) const {
    Tensor all = ones({}, x.dtype());
    for (int axis = 2; axis < x.rank(); ++axis) {
      const Tensor line = ones({x.size(axis)}, x.dtype());
      all = all * along(sum(taps(line, 0, windows[axis - 2], with_padding, 0), 1), axis, x);
    }
    return all;
  }

 private:
  WindowSettings settings_;
  bool ceil_mode_;
};

// Each element's number among all of x's.
Tensor numbered(const Tensor& x, bool column_major) {
  std::vector<int> order = axes_from(0, x);
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return permute(reshape(arange(x.numel()), permute(x, order).shape()), order);
}

Action max_pool(Binding& node) {
  const Pooling pooling(node);
  const bool gives_places = node.has_output(1), column_major = node.flag("storage_order");
  return [=](const Arguments& in) -> Results {
    Tensor x = in[0];
    const Windows windows = pooling.over(x);
    if (!gives_places && Pooling::is_plain(x, windows))
      return pooling.plainly(x, windows, max_pool1d, max_pool2d);

    // The last axis comes first, so that the first of equals in row-major order wins.
    Tensor places = gives_places ? numbered(x, column_major) : Tensor();
    const Scalar least = lowest(x.dtype());
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      const Window& window = windows[axis - 2];
      const Tensor seen = pooling.taps(x, axis, window, least, least);
      const Tensor best = argmax(seen, axis + 1, true);
      const auto at_best = [&](const Tensor& all) {
        return squeeze(gather(all, axis + 1, best), axis + 1);
      };
      x = at_best(seen);
      if (gives_places) places = at_best(pooling.taps(places, axis, window, -1, -1));
    }
    return {x, places};
  };
}

Action average_pool(Binding& node) {
  const Pooling pooling(node);
  return [=, counts_padding = node.flag("count_include_pad")](const Arguments& in) {
    const Tensor x = in[0];
    const Windows windows = pooling.over(x);
    const auto counts = [&](bool with_padding) { return pooling.counts(x, windows, with_padding); };
    if (!Pooling::is_plain(x, windows)) return pooling.sums(x, windows) / counts(counts_padding);
    const Tensor y = pooling.plainly(x, windows, avg_pool1d, avg_pool2d);
    const bool has_padding = windows.front().before > 0 || windows.back().before > 0;
    return counts_padding || !has_padding ? y : y * (counts(true) / counts(false));
  };
}

Action lp_pool(Binding& node) {
  const Pooling pooling(node);
  return [=, p = static_cast<double>(node.integer("p", 2, 1))](const Arguments& in) {
    return pow(pooling.sums(pow(abs(in[0]), p), pooling.over(in[0])), 1 / p);
  };
}

Action global_lp_pool(Binding& node) {
  return [p = static_cast<double>(node.integer("p", 2, 1))](const Arguments& in) {
    return pow(sum(pow(abs(in[0]), p), axes_from(2, in[0]), true), 1 / p);
  };
}

}  // namespace

Entries pooling_entries() {
  return {
      {"AveragePool", {1}, average_pool},
      unary("GlobalAveragePool", [](const Tensor& x) { return mean(x, axes_from(2, x), true); }),
      {"GlobalLpPool", {1}, global_lp_pool},
      unary("GlobalMaxPool", [](const Tensor& x) { return max(x, axes_from(2, x), true); }),
      {"LpPool", {1}, lp_pool},
      {"MaxPool", {1, 1, 2}, max_pool},
  };
}

}  // namespace spool::detail::onnx::importing
