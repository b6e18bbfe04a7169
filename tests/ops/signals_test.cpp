#include <complex>
#include <numbers>

#include "support/devices.h"

namespace {

Complex random_complex(const Shape& shape) {
  return {randn(shape, DType::f64), randn(shape, DType::f64)};
}

bool near_complex(const Complex& a, const Complex& b, double tolerance = 1e-12) {
  return near(view_as_real(a), view_as_real(b), tolerance);
}

// Some bins, by the definition.
Complex plain_dft(const Complex& z, const Tensor& bins) {
  const int64_t n = z.size(-1);
  const Tensor angles = cast(outer(arange(n), bins) % n, DType::f64) * (-2 * std::numbers::pi / n);
  return matmul(z, polar(ones_like(angles), angles));
}

}  // namespace

TEST_CASE("transforms of any length follow the definition, and are undone") {
  on_every_instruction_set([] {
    for (const int64_t n : {1, 2, 3, 6, 8, 15, 49, 61, 67, 122, 134, 1000, 1009, 16400}) {
      INFO(n);
      const Complex z = random_complex({n > 500 ? 2 : 19, n});
      const Tensor bins = randint(0, n, {9});
      CHECK(near_complex(fft(z)[{ellipsis, bins}], plain_dft(z, bins)));
      CHECK(near_complex(ifft(fft(z)), z));
      const Complex half = rfft(z.real);
      CHECK(near_complex(half, fft(z.real)[{ellipsis, Slice{0, n / 2 + 1}}]));
      CHECK(near(irfft(half, {.size = n}), z.real, 1e-12));
      const Tensor single = cast(z.real, DType::f32);
      CHECK(near(irfft(rfft(single), {.size = n}), single, 3e-6));
    }
  });
}

TEST_CASE("transforms take axes and sizes, in every way of running", "[device]") {
  const Tensor x = randn({3, 70, 5});
  const auto filtered = [](const Inputs& in) {
    return irfft(rfft(in[0], {.axis = -2})[{ellipsis, Slice{0, 4}, Slice{}}], {-2, 70});
  };
  const Tensor kept = expand_dims(arange(36) < 4, 1);
  const Tensor expected = irfft(rfft(x, {.axis = 1}) * kept, {.axis = 1});
  check_in_every_way(filtered, {x}, expected);
  CHECK(near(vmap(filtered)(Inputs{x}), expected));
  CHECK(same_on_any_threads([] { return std::vector{rfft(randn({100, 600})).imag}; }));
  CHECK(near(irfft2(rfft2(x), 5), x));
  CHECK(near(ifft2(fft2(x)).real, x));
  CHECK(near(fftshift(fftfreq(5, 0.1)), tensor({-4, -2, 0, 2, 4})));
  CHECK(refuses<ShapeError>([] { rfft(zeros({2, 0})); }, {"rfft", "empty"}));
  CHECK(refuses<ValueError>([] { irfft(Complex(ones({1}))); }, {"size would be 0"}));
  CHECK(refuses<LodError>([] { rfft(from_sequences({ones({2}), ones({3})})); }));
}

TEST_CASE("complex arithmetic agrees with std::complex, at any size") {
  using Number = std::complex<double>;
  const auto of = [](Number z) {
    return Complex(full({}, z.real(), DType::f64), full({}, z.imag(), DType::f64));
  };
  const Number w(0.3, -2);
  for (const Number z :
       {Number(1, 2), {-3, 1e-9}, {-4, -0.0}, {0, -1}, {1e-200, 3e-200}, {-2e200, 1e200}}) {
    INFO(z.real() << ", " << z.imag());
    CHECK(near_complex(of(z) * w - 2, of(z * w - 2.0)));
    CHECK(near_complex(w / of(z), of(w / z)));
    CHECK(near_complex(of(z).real - conj(of(z)) / of(w), of(z.real() - std::conj(z) / w)));
    CHECK(near_complex(sqrt(of(z)), of(std::sqrt(z))));
    CHECK(near_complex(log(of(z)), of(std::log(z))));
  }
  CHECK(near_complex(exp(w * ones({}, DType::f64)), of(std::exp(w))));
  const Complex a = random_complex({2, 3}), b = random_complex({3, 3});
  CHECK(near_complex(einsum("ij,jk,kl->il", {a, b, b}), matmul(matmul(a, b), b)));
  const auto mixed = [](const Inputs& in) {
    const Complex z(in[0], in[1]);
    return view_as_real(sqrt(z) / (z + 3) + log(z));
  };
  CHECK(gradcheck(mixed, {tensor({0, -1, 2}, DType::f64).set_requires_grad(), variable({3})}));
  const Tensor origin = zeros({1}).set_requires_grad();
  CHECK(same(grad(abs(Complex(origin, origin)) + angle(Complex(origin)), {origin})[0], zeros({1})));
  CHECK(refuses<ShapeError>([] { Complex(ones({2}), ones({3})); }, {"[2]", "[3]"}));
}

TEST_CASE("subscripts of a Complex write") {
  const Tensor blank = zeros({4});
  Complex z(blank, blank);
  z[1] = std::complex(1.0, 2.0);
  z[integers({0, 0, 3})] += Complex(ones({3}), full({3}, 5));
  z[1] = Complex(z.imag[1], z.real[1]);
  z[z.imag > 6] = 7;
  z[3] *= std::complex(0.0, 1.0);
  CHECK(same(view_as_real(z), tensor({{7, 0}, {2, 1}, {0, 0}, {-5, 1}})));
  (z + 1)[0] = 0;
  conj(z)[1] = 0;
  CHECK(contains(to_string(z), "real: tensor([ 7.,  2.,  0., -5.])"));
}

TEST_CASE("stft is each frame's transform, and istft undoes it", "[device]") {
  const Tensor x = randn({2, 96}), window = hann_window(12);
  const StftOptions options = {.hop = 4, .window = window};
  const Complex z = stft(x, 16, options);
  CHECK(z.shape() == Shape{2, 9, 25});
  CHECK(near_complex(z[{ellipsis, 5}], rfft(x[{ellipsis, Slice{12, 28}}] * pad(window, 0, 2, 2)),
                     1e-6));
  check_in_every_way([&](const Inputs& in) { return istft(stft(in[0], 16, options), 16, options); },
                     {x}, x);
  CHECK(near(hann_window(4), tensor({0, 0.5, 1, 0.5})));
  CHECK(refuses<ValueError>([&] { istft(z, 16, {.hop = 14, .window = window}); }, {"covers"}));
  CHECK(refuses<ShapeError>([&] { stft(x, 200); }, {"101 samples"}));

  // Between the first peak and the last, neighbouring triangles add up to 1.
  const Tensor filters = mel_filters(201, 10, 16000);
  CHECK(near(sum(filters, 1)[Slice{5, 150}], ones({145})));
  CHECK(argmax(filters, 0)[4].item<int64_t>() == 38);
}
