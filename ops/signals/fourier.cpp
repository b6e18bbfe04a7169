#include <spool/core/kernels/launch.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/signals/fourier.h>

namespace spool {
namespace {

// The instruction of that name, which is linear. Its transpose is another of its forms.
class Fourier final : public MultiOperator {
 public:
  // `wanted` is the length of the results' last axis.
  Fourier(int64_t wanted, bool gives_real, bool is_inverse)
      : wanted_(wanted), gives_real_(gives_real), is_inverse_(is_inverse) {}

  std::string_view name() const override { return "Fourier"; }

  std::vector<Tensor> forward(Inputs in) override {
    given_ = in[0].size(-1);
    takes_real_ = in.size() == 1;
    const Array real = kernels::contiguous(in[0].array());
    const Array imag = takes_real_ ? real : kernels::contiguous(in[1].array());
    std::vector<Tensor> parts;
    for (int i = gives_real_ ? 1 : 0; i < 2; ++i) {
      parts.emplace_back(Array(real.shape().with_size(-1, wanted_), real.dtype(), real.device()),
                         detail::lod_if(real.rank() > 1, in[0]));
    }
    const double scale = is_inverse_ ? 1 / static_cast<double>(std::max(given_, wanted_)) : 1;
    if (real.numel() > 0) {
      kernels::launch(
          kernels::Fourier{scale, is_inverse_ && takes_real_ != gives_real_},
          kernels::Operands({&real, &imag}).first(in.size()),
          kernels::Operands({&parts[0].array(), &parts.back().array()}).first(parts.size()));
    }
    return parts;
  }

  Gradients backward(Inputs grads) override {
    const bool swaps = !takes_real_ && !gives_real_;
    if (swaps) std::swap(grads[0], grads[1]);
    const auto parts = perform<Fourier>(grads, given_, takes_real_, is_inverse_);
    if (takes_real_) return {parts[0]};
    return {parts[swaps ? 1 : 0], parts[swaps ? 0 : 1]};
  }

 private:
  int64_t wanted_, given_ = 0;
  bool gives_real_, takes_real_ = false, is_inverse_;
};

// The axis of a transform, and its length.
class SignalAxis {
 public:
  SignalAxis(std::string_view op, const Tensor& x, FftOptions options, bool holds_bins = false) {
    detail::require_defined(op, x);
    axis_ = detail::resolve_axis(op, options.axis, x.rank());
    const int64_t given = x.size(axis_);
    length = options.size.value_or(holds_bins ? 2 * (given - 1) : given);
    if (given == 0) throw ShapeError("{}: axis {} of {} is empty", op, options.axis, x.shape());
    if (length < 1 || length > longest) {
      throw ValueError(
          "{}: the signal's size would be {}, for axis {} of {}; it must be in 1 .. {}", op, length,
          options.axis, x.shape(), longest);
    }
    if (axis_ == 0 && !x.lod().empty())
      throw LodError("{}: axis 0 holds several sequences, with the LoD {}. Transform another axis.",
                     op, x.lod());
  }

  // With the axis last, and cut or padded to `count`.
  Tensor enter(const Tensor& x, int64_t count) const {
    const Tensor last = swap(detail::to_floating(x));
    return last.size(-1) == count ? last : pad(last, -1, 0, count - last.size(-1));
  }
  Tensor leave(const Tensor& y) const { return as_result(swap(y)); }

  int64_t length;

 private:
  static constexpr int64_t longest = int64_t{1} << 30;

  Tensor swap(const Tensor& x) const { return axis_ == x.rank() - 1 ? x : transpose(x, axis_, -1); }

  int axis_;
};

Complex complex_transform(std::string_view op, const Complex& z, FftOptions options,
                          bool is_inverse) {
  const Complex checked(z.real, z.imag);
  const SignalAxis axis(op, checked.real, options);
  const auto parts = perform<Fourier>(
      {axis.enter(checked.real, axis.length), axis.enter(checked.imag, axis.length)}, axis.length,
      false, is_inverse);
  return {axis.leave(parts[0]), axis.leave(parts[1])};
}

Tensor frequencies(std::string_view op, int64_t size, double spacing, DType dtype, int64_t first,
                   int64_t count) {
  if (size < 1 || spacing == 0 || !is_floating(dtype)) {
    throw ValueError(
        "{}: the size is {}, the spacing {} and the dtype {}; they must be positive, not 0, and "
        "floating",
        op, size, spacing, dtype);
  }
  const Tensor cycles = arange(first, first + count, 1, detail::arithmetic_dtype(dtype));
  return cast(cycles / (static_cast<double>(size) * spacing), dtype);
}

Tensor shifted_bins(Tensor x, const Axes& axes, int direction) {
  for (const int axis : axes) x = roll(x, direction * (x.size(axis) / 2), axis);
  return x;
}

}  // namespace

Complex fft(const Complex& z, FftOptions options) {
  return complex_transform("fft", z, options, false);
}
Complex fft(const Tensor& x, FftOptions options) { return fft(Complex(x), options); }

// To swap the parts before and after a transform is to turn it the other way round.
Complex ifft(const Complex& z, FftOptions options) {
  const Complex swapped = complex_transform("ifft", {z.imag, z.real}, options, true);
  return {swapped.imag, swapped.real};
}

Complex rfft(const Tensor& x, FftOptions options) {
  const SignalAxis axis("rfft", x, options);
  const auto parts =
      perform<Fourier>({axis.enter(x, axis.length)}, axis.length / 2 + 1, false, false);
  return {axis.leave(parts[0]), axis.leave(parts[1])};
}

Tensor irfft(const Complex& z, FftOptions options) {
  const Complex checked(z.real, z.imag);
  const SignalAxis axis("irfft", checked.real, options, true);
  const int64_t bins = std::min(z.size(options.axis), axis.length / 2 + 1);
  return axis.leave(
      perform<Fourier>({axis.enter(checked.real, bins), axis.enter(checked.imag, bins)},
                       axis.length, true, true)[0]);
}

Complex fft2(const Complex& z) { return fft(fft(z), {.axis = -2}); }
Complex fft2(const Tensor& x) { return fft2(Complex(x)); }
Complex ifft2(const Complex& z) { return ifft(ifft(z, {.axis = -2})); }
Complex rfft2(const Tensor& x) { return fft(rfft(x), {.axis = -2}); }

Tensor irfft2(const Complex& z, std::optional<int64_t> width) {
  return irfft(ifft(z, {.axis = -2}), {.size = width});
}

Tensor fftfreq(int64_t size, double spacing, DType dtype) {
  return ifftshift(frequencies("fftfreq", size, spacing, dtype, -(size / 2), size));
}

Tensor rfftfreq(int64_t size, double spacing, DType dtype) {
  return frequencies("rfftfreq", size, spacing, dtype, 0, size / 2 + 1);
}

Tensor fftshift(const Tensor& x, const Axes& axes) { return shifted_bins(x, axes, 1); }
Tensor ifftshift(const Tensor& x, const Axes& axes) { return shifted_bins(x, axes, -1); }
Tensor fftshift(const Tensor& x) { return fftshift(x, Axes::all(x.rank())); }
Tensor ifftshift(const Tensor& x) { return ifftshift(x, Axes::all(x.rank())); }
Complex fftshift(const Complex& z) { return {fftshift(z.real), fftshift(z.imag)}; }
Complex ifftshift(const Complex& z) { return {ifftshift(z.real), ifftshift(z.imag)}; }

Complex fftshift(const Complex& z, const Axes& axes) {
  return {fftshift(z.real, axes), fftshift(z.imag, axes)};
}

Complex ifftshift(const Complex& z, const Axes& axes) {
  return {ifftshift(z.real, axes), ifftshift(z.imag, axes)};
}

detail::Entries detail::fourier_ops() {
  const auto of_real = [](const Tensor& x) { return view_as_real(rfft(x)); };
  const auto back = [](const Tensor& a, const Tensor& b) {
    return view_as_real(ifft(Complex(a, b), {.axis = 0}));
  };
  const auto to_real = [](const Tensor& a, const Tensor& b) {
    return irfft(Complex(a, b), {.size = 8});
  };
  return {{"Fourier",
           "dz = the transposed transform of g, which turns the other way",
           {{of_real, {{2, 6}}},
            {of_real, {{7}}},
            {back, {{5, 2}, {5, 2}}},
            {to_real, {{2, 5}, {2, 5}}},
            {to_real, {{3}, {3}}},
            {of_real, {{0, 4}}}}}};
}

}  // namespace spool
