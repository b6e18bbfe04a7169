// Fourier transforms and windows. A signal's last axis has its one or two parts.
#include <spool/onnx/detail/import/rules.h>
#include <spool/ops/detail/rules.h>

namespace spool::detail::onnx::importing {
namespace {

// The first half of the bins, or all of them.
Tensor spectrum(const Tensor& x, FftOptions options, bool is_inverse, bool is_one_sided) {
  const bool is_real = x.size(-1) == 1;
  if (is_one_sided && is_real == is_inverse)
    throw ValueError(
        "onesided is for the transform of a real signal, and for the inverse of a complex one");
  if (is_one_sided && is_inverse) return expand_dims(irfft(view_as_complex(x), options), -1);
  if (is_one_sided) return view_as_real(rfft(squeeze(x, -1), options));
  const Complex z = is_real ? Complex(squeeze(x, -1)) : view_as_complex(x);
  return view_as_real(is_inverse ? ifft(z, options) : fft(z, options));
}

// In float64 where there is one, as ONNX's reference is: a small bin has the large ones' rounding.
Tensor exact_spectrum(const Tensor& x, FftOptions options, bool is_inverse, bool is_one_sided) {
  return cast(spectrum(cast(x, widest_on(x.device())), options, is_inverse, is_one_sided),
              x.dtype());
}

Action dft(Binding& node) {
  node.mark(Use::setting, {1});
  const bool has_axis_input = node.opset() >= 20;
  if (has_axis_input) node.mark(Use::setting, {2});
  return [axis = has_axis_input ? -2 : node.axis(1), is_inverse = node.flag("inverse"),
          is_one_sided = node.flag("onesided")](const Arguments& in) {
    require_rank("the input", in[0], 2);
    FftOptions options = {resolve_axis("DFT", in.number(2, axis).to<int64_t>(), in[0].rank())};
    if (in.has(1)) options.size = in.number(1).to<int64_t>();
    return exact_spectrum(in[0], options, is_inverse, is_one_sided);
  };
}

Action stft_rule(Binding& node) {
  node.mark(Use::setting, {1, 3});
  if (!node.has_input(2) && !node.has_input(3))
    node.refuse("with neither a window nor a frame_length");
  return [is_one_sided = node.flag("onesided", true)](const Arguments& in) {
    const Tensor x = in[0].rank() == 2 ? expand_dims(in[0], -1) : in[0];
    require_rank("the signal", x, 3, 3);
    if (in.has(2)) require_rank("the window", in[2], 1, 1);
    const auto hop = in.number(1).to<int64_t>();
    const auto size = in.number(3, in.has(2) ? in[2].size(0) : 0).to<int64_t>();
    if (hop < 1 || hop > largest_setting || size < 1 || size > x.size(1))
      throw ValueError("frames of {} at steps of {} do not fit the signal {}", size, hop,
                       x.shape());
    Tensor frames = frames_of(transpose(x, 1, 2), size, hop);
    if (in.has(2)) require_length("the window", in[2].size(0), size), frames = frames * in[2];
    return exact_spectrum(permute(frames, {0, 2, 3, 1}), {}, false, is_one_sided);
  };
}

Entry window(std::string_view op, std::array<double, 3> weights) {
  return {op, {1}, [=](Binding& node) -> Action {
            node.mark(Use::setting, {0});
            return [=, dtype = node.dtype("output_datatype").value_or(DType::f32),
                    is_periodic = node.flag("periodic", true)](const Arguments& in) {
              const auto size = in.number(0).to<int64_t>();
              return cosine_window(op, weights, size, is_periodic || size < 1 ? size : size - 1,
                                   in.mode().dtype_for(dtype));
            };
          }};
}

}  // namespace

Entries signal_entries() {
  return {
      window("BlackmanWindow", {0.42, -0.5, 0.08}),
      {"DFT", {1, 3}, dft},
      window("HammingWindow", {25.0 / 46, -21.0 / 46, 0}),
      window("HannWindow", {0.5, -0.5, 0}),
      {"STFT", {2, 4}, stft_rule},
  };
}

}  // namespace spool::detail::onnx::importing
