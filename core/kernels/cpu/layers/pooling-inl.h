#pragma once

#include <spool/core/kernels/cpu/loop/simd-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// Some channels of one window, and of the pixel that it is pooled to.
template <class T, int64_t Side>
struct Window {
  T* image;
  T* pooled;
  hwy::MakeSigned<T>* winner;
  PoolSpan rows, columns;
  int64_t width, channels;
  bool alone;  // no other window has any of its pixels

  HWY_INLINE T* at(int64_t position) const { return image + position * channels; }
  template <class Visit>
  HWY_INLINE void for_each_pixel(const Visit& visit) const {
    const int64_t first = rows.begin * width + columns.begin;
    if constexpr (Side == 2) {
      visit(first), visit(first + 1), visit(first + width), visit(first + width + 1);
    } else {
      for (int64_t row = 0; row < rows.end - rows.begin; ++row) {
        for (int64_t i = 0; i < columns.end - columns.begin; ++i) visit(first + row * width + i);
      }
    }
  }

  template <class D>
  HWY_INLINE void add(D tag, int64_t position, hn::Vec<D> values) const {
    hn::StoreU(alone ? values : hn::LoadU(tag, at(position)) + values, tag, at(position));
  }
  HWY_INLINE T divisor() const { return static_cast<T>(rows.divisor * columns.divisor); }
};

// A rule handles as many channels as its tag has lanes. One that `spreads` adds to the image.
struct MaxRule {
  static constexpr bool spreads = false;

  template <class D, class T, int64_t Side>
  static HWY_INLINE void apply(D tag, const Window<T, Side>& window) {
    const hn::RebindToSigned<D> indices;
    const int64_t first = window.rows.begin * window.width + window.columns.begin;
    auto best = hn::LoadU(tag, window.at(first));
    auto winner = hn::Set(indices, first);
    window.for_each_pixel([&](int64_t position) HWY_ATTR {
      const auto value = hn::LoadU(tag, window.at(position));
      const auto wins = hn::Or(value > best, hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(hn::RebindMask(indices, wins), hn::Set(indices, position), winner);
    });
    hn::StoreU(best, tag, window.pooled);
    hn::StoreU(winner, indices, window.winner);
  }
};

struct MaxSpreadRule {
  static constexpr bool spreads = true;

  template <class D, class T, int64_t Side>
  static HWY_INLINE void apply(D tag, const Window<T, Side>& window) {
    const hn::RebindToSigned<D> indices;
    const auto value = hn::LoadU(tag, window.pooled);
    const auto winner = hn::LoadU(indices, window.winner);
    if constexpr (hn::MaxLanes(D()) == 1) {
      if (!window.alone) return window.add(tag, *window.winner, value);
    }
    window.for_each_pixel([&](int64_t position) HWY_ATTR {
      const auto won = hn::RebindMask(tag, winner == hn::Set(indices, position));
      window.add(tag, position, hn::IfThenElseZero(won, value));
    });
  }
};

struct AverageRule {
  static constexpr bool spreads = false;

  template <class D, class T, int64_t Side>
  static HWY_INLINE void apply(D tag, const Window<T, Side>& window) {
    constexpr int64_t block = 256;  // keeps the rounding error of a long sum small
    auto total = hn::Zero(tag);
    for (int64_t row = window.rows.begin; row < window.rows.end; ++row) {
      for (int64_t column = window.columns.begin; column < window.columns.end;) {
        auto part = hn::Zero(tag);
        for (const int64_t end = std::min(column + block, window.columns.end); column < end;
             ++column) {
          part += hn::LoadU(tag, window.at(row * window.width + column));
        }
        total += part;
      }
    }
    hn::StoreU(total / hn::Set(tag, window.divisor()), tag, window.pooled);
  }
};

struct AverageSpreadRule {
  static constexpr bool spreads = true;

  template <class D, class T, int64_t Side>
  static HWY_INLINE void apply(D tag, const Window<T, Side>& window) {
    const auto share = hn::LoadU(tag, window.pooled) / hn::Set(tag, window.divisor());
    window.for_each_pixel([&](int64_t position) HWY_ATTR { window.add(tag, position, share); });
  }
};

// All are dense, as [images, height, width, channels]. An average has no winners.
struct Pixels {
  const Array& images;
  const Array& pooled;
  const Array* winners;
};

// The rows of the pooled images are counted through, from one image to the next. A Side other than
// 0 says that the windows are squares of that side, which lie edge to edge.
template <class Rule, class T, int64_t Side>
HWY_FLATTEN void pool_rows(const Pixels& pixels, const Pooling& geometry, int64_t begin,
                           int64_t end) {
  const PoolAxis down = geometry.rows;
  const PoolAxis across = geometry.columns;
  const auto span = [](const PoolAxis& axis, int64_t index) {
    return Side == 0 ? axis[index] : PoolSpan{index * Side, index * Side + Side, Side};
  };
  const bool alone = Side != 0 || (down.is_disjoint() && across.is_disjoint());
  const bool covered =
      alone && down[down.count - 1].end == down.size && across[across.count - 1].end == across.size;
  const int64_t width = across.size;
  const int64_t channels = pixels.images.size(3);
  const int64_t image_size = down.size * width * channels;
  T* const pooled = pixels.pooled.data<T>();
  auto* const winners = pixels.winners ? pixels.winners->data<hwy::MakeSigned<T>>() : nullptr;
  int64_t pixel = begin * across.count * channels;

  for (int64_t row = begin; row < end; ++row) {
    T* const image = pixels.images.data<T>() + row / down.count * image_size;
    const PoolSpan rows = span(down, row % down.count);
    if (Rule::spreads && !covered && row % down.count == 0) std::fill_n(image, image_size, T{0});
    for (int64_t column = 0; column < across.count; ++column) {
      const PoolSpan columns = span(across, column);
      const auto window = [&](int64_t channel) {
        const int64_t at = pixel + channel;
        return Window<T, Side>{
            image + channel, pooled + at, winners ? winners + at : nullptr, rows, columns, width,
            channels,        alone};
      };
      int64_t channel = 0;
      for (; channel + lanes<T> <= channels; channel += lanes<T>) {
        Rule::apply(Tag<T>(), window(channel));
      }
      // The last vector may overlap the one before it, unless that would add twice.
      if (channel > 0 && channel < channels && (alone || !Rule::spreads)) {
        Rule::apply(Tag<T>(), window(channels - lanes<T>));
        channel = channels;
      }
      for (; channel < channels; ++channel) Rule::apply(hn::CappedTag<T, 1>(), window(channel));
      pixel += channels;
    }
  }
}

template <class Rule>
void pool(const Pixels& pixels, const Pooling& geometry) {
  if (pixels.images.numel() == 0) return;
  // Windows may overlap, so a thread that adds to an image must have all of it.
  const int64_t height = geometry.rows.count;
  const int64_t rows = pixels.images.size(0) * height;
  const int64_t unit = Rule::spreads ? height : 1;
  const auto is_halved = [](const PoolAxis& axis) {
    return axis.kernel == 2 && axis.is_disjoint() && axis.padding == 0 &&
           2 * axis.count <= axis.size;
  };
  const bool halves = is_halved(geometry.rows) && is_halved(geometry.columns);
  share_out(rows / unit, pixels.images.numel() / (rows / unit), [&](int64_t begin, int64_t end) {
    dispatch_floating(pixels.images.dtype(), [&]<class T>() {
      (halves ? pool_rows<Rule, T, 2> : pool_rows<Rule, T, 0>)(pixels, geometry, begin * unit,
                                                               end * unit);
    });
  });
}

void run_in_vectors(const Pooling& geometry, Operands inputs, Operands outputs) {
  const Array* winners = outputs.optional(1);
  (winners ? pool<MaxRule> : pool<AverageRule>)({*inputs[0], *outputs[0], winners}, geometry);
}

void run_in_vectors(const Unpooling& geometry, Operands inputs, Operands outputs) {
  const Array* winners = inputs.optional(1);
  (winners ? pool<MaxSpreadRule> : pool<AverageSpreadRule>)({*outputs[0], *inputs[0], winners},
                                                            {geometry.rows, geometry.columns});
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
