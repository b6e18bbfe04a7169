#include <spool/ops/detail/family.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/shapes/indexing.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/signals/fourier.h>
#include <spool/ops/signals/stft.h>

#include <cmath>
#include <numbers>

namespace spool {
namespace {

struct Framing {
  Framing(std::string_view op, const Tensor& x, int64_t size, const StftOptions& options)
      : hop(options.hop.value_or(std::max<int64_t>(size / 4, 1))),
        margin(options.center ? size / 2 : 0) {
    detail::require_floating(op, x);
    if (std::min(size, hop) < 1 || std::max(size, hop) > INT32_MAX)
      throw ValueError("{}: the size is {} and the hop {}; both must be in 1 .. {}", op, size, hop,
                       INT32_MAX);
    const UseDevice here(x.device());
    window = options.window.defined() ? to(cast(options.window, x.dtype()), x.device())
                                      : ones({size}, x.dtype());
    if (window.rank() != 1 || window.numel() > size || window.numel() == 0)
      throw ShapeError("{}: the window is {}; it must be a list of 1 .. {} numbers", op,
                       window.shape(), size);
    if (const int64_t rest = size - window.numel(); rest > 0)
      window = pad(window, 0, rest / 2, rest - rest / 2);
  }

  int64_t hop, margin;
  Tensor window;
};

// The sample that each place of each frame shows, in one list.
Tensor frame_places(int64_t frames, int64_t size, int64_t hop, Device device) {
  const UseDevice here(device);
  return flatten(expand_dims(arange(frames) * hop, 1) + arange(size));
}

// [..., frames, bins], as ONNX's STFT has it.
Inputs frame_spectra(const Tensor& x, const Tensor& window, int64_t hop) {
  if (transcribing())
    return transcribe("stft", {x, window}, {hop}, [&] { return frame_spectra(x, window, hop); });
  const Complex z = rfft(detail::frames_of(x, window.size(0), hop) * window);
  return {z.real, z.imag};
}

}  // namespace

Tensor detail::frames_of(const Tensor& x, int64_t size, int64_t hop) {
  const int64_t frames = (x.size(-1) - size) / hop + 1;
  return unflatten(index_select(x, -1, frame_places(frames, size, hop, x.device())), -1,
                   {frames, size});
}

Complex stft(const Tensor& x, int64_t size, const StftOptions& options) {
  const auto [hop, margin, window] = Framing("stft", x, size, options);
  const int64_t least = options.center ? margin + 1 : size;
  if (x.rank() == 0 || x.size(-1) < least)
    throw ShapeError(
        "stft: the signal is {}, and frames of {} need at least {} samples on its last axis",
        x.shape(), size, least);
  if (x.rank() == 1 && !x.lod().empty())
    throw LodError("stft: the signal holds several sequences, with the LoD {}", x.lod());
  const Inputs parts =
      frame_spectra(margin > 0 ? pad(x, -1, margin, margin, PadMode::reflect) : x, window, hop);
  return {as_result(transpose(parts[0], -1, -2)), as_result(transpose(parts[1], -1, -2))};
}

Tensor istft(const Complex& z, int64_t size, const StftOptions& options) {
  const Framing framing("istft", z.real, size, options);
  if (z.rank() < 2 || z.size(-2) != size / 2 + 1 || z.size(-1) == 0) {
    throw ShapeError(
        "istft: the spectrum is {}; for a size of {} it must be [..., {}, frames], with a frame",
        z.shape(), size, size / 2 + 1);
  }
  const UseDevice here(z.real.device());
  const int64_t frames = z.size(-1), length = (frames - 1) * framing.hop + size;
  const Tensor places = frame_places(frames, size, framing.hop, z.real.device());
  const auto overlaid = [&](const Tensor& pieces) {
    const Tensor all = flatten(pieces, -2);
    const Tensor total =
        index_add(zeros(all.shape().with_size(-1, length), all.dtype()), -1, places, all);
    return slice(total, -1, framing.margin, length - framing.margin);
  };
  const Tensor weights = overlaid(broadcast_to(square(framing.window), {frames, size}));
  detail::refuse_any(weights <= 1e-11 * max(square(framing.window.detach())),
                     "istft: no frame's window covers some sample. Use a shorter hop, center, or a "
                     "window without zeros.");
  const Tensor pieces =
      irfft({transpose(z.real, -1, -2), transpose(z.imag, -1, -2)}, {.size = size});
  return overlaid(pieces * framing.window) / weights;
}

Tensor detail::cosine_window(std::string_view op, std::array<double, 3> weights, int64_t size,
                             int64_t period, DType dtype) {
  if (size < 0 || !is_floating(dtype))
    throw ValueError("{}: the size is {} and the dtype {}; they must be at least 0, and floating",
                     op, size, dtype);
  if (size <= 1) return ones({size}, dtype);
  const Tensor angle = arange(size, widest_on(default_device())) *
                       (2 * std::numbers::pi / static_cast<double>(period));
  return cast(weights[0] + weights[1] * cos(angle) + weights[2] * cos(2 * angle), dtype);
}

Tensor hann_window(int64_t size, DType dtype) {
  return detail::cosine_window("hann_window", {0.5, -0.5, 0}, size, size, dtype);
}
Tensor hamming_window(int64_t size, DType dtype) {
  return detail::cosine_window("hamming_window", {0.54, -0.46, 0}, size, size, dtype);
}
Tensor blackman_window(int64_t size, DType dtype) {
  return detail::cosine_window("blackman_window", {0.42, -0.5, 0.08}, size, size, dtype);
}

Tensor mel_filters(int64_t bins, int64_t bands, double sample_rate) {
  if (bins < 2 || bands < 1 || !(sample_rate > 0) || std::isinf(sample_rate)) {
    throw ValueError(
        "mel_filters: there are {} bins and {} bands at a rate of {}; it takes at least 2 and 1, "
        "and a positive rate",
        bins, bands, sample_rate);
  }
  const DType wide = detail::widest_on(default_device());
  const Tensor hertz = expand_dims(linspace(0, sample_rate / 2, bins, wide), 1);
  const Tensor corners =
      700 * expm1(linspace(0, std::log1p(sample_rate / 2 / 700), bands + 2, wide));
  const auto corner = [&](int64_t first) { return slice(corners, 0, first, first + bands); };
  const Tensor rising = (hertz - corner(0)) / (corner(1) - corner(0));
  const Tensor falling = (corner(2) - hertz) / (corner(2) - corner(1));
  return cast(clamp_min(minimum(rising, falling), 0), DType::f32);
}

}  // namespace spool
