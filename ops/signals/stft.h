#pragma once

#include <spool/ops/signals/complex.h>

#include <array>

namespace spool {

struct StftOptions {
  std::optional<int64_t> hop = {};  ///< from one frame to the next; by default a quarter of one
  /// Multiplies each frame. A shorter one is centred among zeros, and none is all ones.
  Tensor window = {};
  bool center = true;  ///< frame t lies around sample t * hop, with the signal's ends reflected
};

/// The rfft of each frame of `size` samples: [..., samples] to [..., size / 2 + 1, frames].
Complex stft(const Tensor& x, int64_t size, const StftOptions& options = {});
/// The signal whose stft is nearest to z, up to the last whole frame. Refuses a window and a hop
/// that leave out a sample.
Tensor istft(const Complex& z, int64_t size, const StftOptions& options = {});

/// These are periodic, as frames that overlap need them.
Tensor hann_window(int64_t size, DType dtype = DType::f32);
Tensor hamming_window(int64_t size, DType dtype = DType::f32);
Tensor blackman_window(int64_t size, DType dtype = DType::f32);

/// [bins, bands]: triangles of height 1, evenly spaced on HTK's mel scale from 0 to half the sample
/// rate. `matmul(transpose(filters), power)` turns an stft's power into bands.
Tensor mel_filters(int64_t bins, int64_t bands, double sample_rate);

namespace detail {
/// The sum of weights[k] * cos(2 pi k j / period), for each j up to `size`.
Tensor cosine_window(std::string_view op, std::array<double, 3> weights, int64_t size,
                     int64_t period, DType dtype);
/// [..., samples] to [..., frames, size].
Tensor frames_of(const Tensor& x, int64_t size, int64_t hop);
}  // namespace detail
}  // namespace spool
