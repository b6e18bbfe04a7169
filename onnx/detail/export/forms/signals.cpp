#include <spool/onnx/detail/export/forms.h>

namespace spool::detail::exporting {
namespace {

std::vector<Term> both_parts(const Term& z) {
  return {squeezed(sliced(z, -1, 0, 1), {-1}), squeezed(sliced(z, -1, 1, 2), {-1})};
}

// Its settings are the results' length, whether it gives a real signal, and whether it is an
// inverse.
std::vector<Term> fourier_form(Call& call) {
  const bool takes_real = call.inputs() == 1, gives_real = call.flag(1), is_inverse = call.flag(2);
  Builder& builder = call.builder();
  std::vector<Term> in = {call.in(0), call.in(call.inputs() - 1)};
  const Term n = gives_real ? call.number(0) : size_of(in[0], -1);
  const auto weigh = [&](std::vector<Term>& bins) {
    if (!is_inverse) return;
    Term weights = 1 / as(n, in[0].dtype);
    if (takes_real != gives_real) {
      const Term twice = up_to(size_of(bins[0], -1)) * 2;
      weights = choice(node("Or", {is_equal(twice, 0), is_equal(twice, n)}), weights, weights * 2);
    }
    for (Term& part : bins) part = part * weights;
  };
  // The real part of a transform that turns the other way is that of the conjugate's transform.
  if (gives_real) {
    weigh(in);
    in[1] = node("Neg", {in[1]});
    for (Term& part : in)
      part = node("Pad", {part, list_of({builder.number(0), n - size_of(part, -1)}), 0, Ints{-1}});
  }
  const Term signal = takes_real ? unsqueezed(in[0], {-1})
                                 : joined({unsqueezed(in[0], {-1}), unsqueezed(in[1], {-1})}, -1);
  const Term all = node("DFT", {unsqueezed(signal, {0})},
                        {{"axis", call.rank(0)}, {"onesided", takes_real ? 1 : 0}});
  std::vector<Term> out = both_parts(squeezed(all, {0}));
  if (gives_real) return {out[0]};
  if (takes_real) {
    for (Term& part : out)
      part = node("Slice", {part, Ints{0}, list_of({call.number(0)}), Ints{-1}});
  }
  weigh(out);
  return out;
}

std::vector<Term> stft_form(Call& call) {
  const Term x = call.in(0);
  const Term signals = unsqueezed(node("Flatten", {x}, {{"axis", -1}}), {-1});
  const Term all = node("STFT", {signals, call.number(0), call.in(1)}, {{"onesided", 1}});
  return both_parts(reshaped(all, joined({shape_of(x, 0, -1), shape_of(all, 1)})));
}

}  // namespace

std::vector<Form> signal_forms() { return {{{"Fourier"}, fourier_form}, {{"stft"}, stft_form}}; }

}  // namespace spool::detail::exporting
