#pragma once

#include <spool/ops/signals/complex.h>

namespace spool {

// Fourier transforms of any length n, in a time that grows as n log n. Bin k is the sum of
// z[j] e^(-2 pi i j k / n), and the inverses divide by n.

struct FftOptions {
  int axis = -1;
  std::optional<int64_t> size = {};  ///< n, to which the signal is cut, or padded with zeros
};

Complex fft(const Complex& z, FftOptions options = {});
Complex fft(const Tensor& x, FftOptions options = {});
Complex ifft(const Complex& z, FftOptions options = {});
/// The first n / 2 + 1 bins of a real signal. The rest would mirror them.
Complex rfft(const Tensor& x, FftOptions options = {});
/// Its inverse. Without a size, n is 2 * (bins - 1). Bins that are missing count as zeros.
Tensor irfft(const Complex& z, FftOptions options = {});

// The same on the last two axes, of which rfft2 halves the last.

Complex fft2(const Complex& z);
Complex fft2(const Tensor& x);
Complex ifft2(const Complex& z);
Complex rfft2(const Tensor& x);
/// An odd width has to be given.
Tensor irfft2(const Complex& z, std::optional<int64_t> width = {});

/// The frequency of each bin, in cycles for each unit of `spacing`.
Tensor fftfreq(int64_t size, double spacing = 1, DType dtype = DType::f32);
Tensor rfftfreq(int64_t size, double spacing = 1, DType dtype = DType::f32);

/// Moves bin 0 to the middle of these axes, or of all. ifftshift moves it back.
Tensor fftshift(const Tensor& x);
Tensor fftshift(const Tensor& x, const Axes& axes);
Tensor ifftshift(const Tensor& x);
Tensor ifftshift(const Tensor& x, const Axes& axes);
Complex fftshift(const Complex& z);
Complex fftshift(const Complex& z, const Axes& axes);
Complex ifftshift(const Complex& z);
Complex ifftshift(const Complex& z, const Axes& axes);

}  // namespace spool
