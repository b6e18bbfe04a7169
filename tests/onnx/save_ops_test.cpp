// Each op's ONNX form.
#include <spool/ops/detail/elementwise.h>

#include <set>

#include "onnx/exports.h"

namespace {

// The sample's inputs, with `to` in place of each size that is `from`.
Inputs drawn_at(Sample sample, int64_t from, int64_t to) {
  for (Shape& shape : sample.shapes) {
    Shape changed;
    for (const int64_t size : shape) changed.push_back(size == from ? to : size);
    shape = changed;
  }
  return sample.draw(DType::f32);
}

onnx::SaveOptions freeing(const Sample& sample, int64_t size) {
  onnx::SaveOptions options{.largest_size = quickly_up_to(100)};
  for (const Shape& shape : sample.shapes) {
    std::vector<std::string>& names = options.free_axes.emplace_back();
    for (const int64_t each : shape) names.emplace_back(each == size ? "n" : "");
  }
  return options;
}

std::string refusal_of(FunctionRef<void()> call) {
  try {
    call();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

bool says_any(const std::string& text, const std::vector<std::string>& parts) {
  return std::ranges::any_of(
      parts, [&](const std::string& part) { return text.find(part) != std::string::npos; });
}

// Frees all the axes of one size. False if the sample or ONNX needs them fixed.
bool check_with_free_size(const std::string& name, const Sample& sample, int64_t size) {
  std::vector<Inputs> cases;
  for (const int64_t other : {size, size + 9, int64_t{1}}) {
    try {
      const Inputs inputs = drawn_at(sample, size, other);
      if (cases.empty() || sample.call(inputs).rank() == sample.call(cases[0]).rank())
        cases.push_back(inputs);
    } catch (const Error&) {
      if (other != 1) return false;
    }
  }
  const std::string refusal =
      refusal_of([&] { check_export(name, sample.call, cases, freeing(sample, size)); });
  INFO("with the size " << size << " free: " << refusal);
  CHECK((refusal.empty() || says_any(refusal, {"follows a free axis", "fixed", "takes a LoD"})));
  return refusal.empty();
}

void check_on_matrices(const std::string& name, FunctionRef<Tensor(const Tensor&)> f) {
  check_export(name, [&](Inputs x) { return f(x[0]); },
               {{randn({4, 6})}, {randn({9, 11})}, {randn({1, 5})}, {randn({2, 300})}},
               {.free_axes = {{"rows", "columns"}}, .largest_size = quickly_up_to(300)});
}

void check_on_sequences(const std::string& name, FunctionRef<Tensor(const Tensor&)> f) {
  check_export(name, [&](Inputs x) { return f(x[0]); },
               {{ragged_rows({2, 4, 1}, 3)},
                {ragged_rows({0, 7, 0, 0, 1, 12, 3, 0}, 3)},
                {ragged_rows({1}, 3)}},
               {.largest_size = quickly_up_to(40)});
}

}  // namespace

TEST_CASE("spectrograms and volumes are exported", "[onnx-exports]") {
  const auto spectrogram = [](const Inputs& in) {
    return abs(stft(in[0], 8, {.hop = 3, .window = hann_window(8)}));
  };
  check_export("spectrogram", spectrogram, {{randn({2, 40})}, {randn({2, 40})}}, {});
  const auto boxes = [weight = randn({2, 2, 2, 3, 3})](const Inputs& in) {
    return max_pool3d(conv3d(in[0], weight), 2);
  };
  check_export("volumes", boxes, {{randn({1, 2, 5, 6, 6})}, {randn({1, 2, 5, 6, 6})}}, {});
}

TEST_CASE("each registered Operator is exported, or refused by name", "[onnx-exports]") {
  // ONNX has no factorisations, and few special functions. AvgUnpool and Correlation occur only in
  // backward passes.
  const std::set<std::string> without_form = {
      "AvgUnpool", "Cholesky",        "Correlation", "Eigh",      "Erfc",
      "Erfinv",    "Inverse",         "Lgamma",      "LinkedSum", "Qr",
      "Solve",     "SolveTriangular", "Svd"};
  int samples = 0, freed = 0;
  for (const OpEntry& entry : registered_ops()) {
    INFO(entry.name);
    for (const Sample& sample : entry.samples) {
      const std::string refusal = refusal_of([&] {
        check_export(entry.name, sample.call, {sample.draw(DType::f32), sample.draw(DType::f32)},
                     freeing(sample, -1));
      });
      const bool is_empty = sample.shapes[0].numel() == 0;
      if (without_form.contains(entry.name)) {
        CHECK((contains(refusal, "has no ONNX form") || (is_empty && refusal.empty())));
        continue;
      }
      if (entry.name == "Vmap" && is_empty) continue;  // it is saved as a loop over the samples
      const bool may_drop = entry.name == "Dropout" || entry.name == "Attention";
      if (may_drop && says_any(refusal, {"training mode"})) continue;
      INFO(refusal);
      CHECK(refusal.empty());
      std::set<int64_t> sizes;
      for (const Shape& shape : sample.shapes) sizes.insert(shape.begin(), shape.end());
      sizes.erase(sizes.begin(), sizes.upper_bound(1));
      ++samples;
      for (const int64_t size : sizes) freed += check_with_free_size(entry.name, sample, size);
    }
  }
  CHECK(freed > samples);
}

namespace {

// An op that the exporter has never heard of, as a new one in the library is.
template <detail::kernels::Formula Function>
struct Newcomer final : detail::Unary<"Newcomer", Function, detail::Keep::nothing> {
  Gradients backward(const Tensor& grad) override { return {grad}; }
};

template <detail::kernels::Formula... Functions>
void check_newcomers() {
  const auto check = [](const auto& f) { CHECK_NOTHROW(check_on_matrices("newcomer", f)); };
  (check([](const Tensor& x) { return detail::perform<Newcomer<Functions>>({tanh(x) * 0.9}); }),
   ...);
}

}  // namespace

TEST_CASE("a function of each element is exported by its formula alone", "[onnx-exports]") {
  using enum detail::kernels::Formula;
  check_newcomers<sign, sinh, asinh, atanh, gelu, gelu_tanh, log_sigmoid, hardswish>();
}

#define CHECK_FORM(check, ...) check(#__VA_ARGS__, [](const Tensor& x) { return __VA_ARGS__; })

TEST_CASE("ops without a gradient are exported", "[onnx-exports]") {
  const auto check = [](const std::string& text, FunctionRef<Tensor(const Tensor&)> f) {
    CHECK_NOTHROW(check_on_matrices(text.substr(0, text.find('/')), f));
  };
  CHECK_FORM(check, where(not_equal(x > 0, x <= 0.5), x, -1));
  CHECK_FORM(check, logical_xor(logical_or(x >= 1, x < -1), logical_and(equal(x, 0), x)));
  CHECK_FORM(check, logical_not(isnan(log(x))));
  CHECK_FORM(check, one_hot(argmax(x, 1), x.size(1)));
  CHECK_FORM(check, argmin(x, 0));
  CHECK_FORM(check, argsort(x, 1));
  CHECK_FORM(check, topk(x, 3, 1).indices);
  CHECK_FORM(check, any(x > 1, 1));
  CHECK_FORM(check, all(x > -1, 0));
  CHECK_FORM(check, sum(x > 0));
  CHECK_FORM(check, cast(x * 10, DType::i64) % -3);
  CHECK_FORM(check, floor_divide(cast(x * 10, DType::i32), 3));
  CHECK_FORM(check, relu(cast(x * 10, DType::i64)));
  CHECK_FORM(check, cast(abs(x) * 10, DType::u8) + cast(x > 0, DType::u8));
  CHECK_FORM(check, searchsorted(linspace(-1, 1, x.size(0) + 2), x));
  CHECK_FORM(check, round(x * 3) + sign(x) + ceil(x.detach()));
  CHECK_FORM(check, x + eye(x.size(1))[0] + arange(x.size(1)));
  CHECK_FORM(check, var(x, 1));
  CHECK_FORM(check, softmax(where(x > 1, x, -INFINITY), 1));
  CHECK_FORM(check, logsumexp(where(x > 1, x, -INFINITY), 1));
  CHECK_FORM(check, cross_entropy(x, argmax(sin(9 * x), 1)));
  CHECK_FORM(check, tanh(cast(x, DType::f16)) * 2);
}

TEST_CASE("numbers that follow a free axis are exported as formulas", "[onnx-exports]") {
  const auto check = [](const std::string& text, FunctionRef<Tensor(const Tensor&)> f) {
    CHECK_NOTHROW(check_on_matrices(text.substr(0, text.find('/')), f));
  };
  CHECK_FORM(check, reshape(x, {x.size(1), -1}));
  CHECK_FORM(check, reshape(x, {x.size(1), 1, x.size(0)}));
  CHECK_FORM(check, reshape(x, {x.numel()}));
  CHECK_FORM(check, x * x.size(0) + (x.size(1) - 1));
  CHECK_FORM(check, x / std::sqrt(x.size(1)));
  CHECK_FORM(check, sum(x) / x.numel());
  CHECK_FORM(check, slice(x, 1, 1, x.size(1) - 1));
  CHECK_FORM(check, slice(x, 1, 0, x.size(1) / 2));
  CHECK_FORM(check, select(x, 0, x.size(0) - 1));
  CHECK_FORM(check, concat({x, zeros({x.size(0), 2}), ones_like(x)}, 1));
  CHECK_FORM(check, x * tril(ones({x.size(0), x.size(1)})));
  CHECK_FORM(check, roll(x, x.size(1) / 2, 1));
  CHECK_FORM(check, mean(slice(x, 1, 0, std::min<int64_t>(x.size(1), 64)), 1));
  CHECK_FORM(check, slice(x, 1, std::max<int64_t>(x.size(1) - 64, 0), x.size(1)));
  CHECK_FORM(check, topk(x, std::min<int64_t>(x.size(1), 50), 1).values);
  CHECK_FORM(check, slice(x, 1, (x.size(1) - 1) / 2, x.size(1)));
  CHECK_FORM(check, pad(x, 1, 0, x.size(1) % 2));
  CHECK_FORM(check, pad(x, 1, 0, std::max<int64_t>(64 - x.size(1), 0)));
  CHECK_FORM(check, pad(x, 1, -1, (x.size(1) + 7) / 8 * 8 - x.size(1), 2));
  CHECK_FORM(check, pad(x, 1, 1, x.size(1) % 2, PadMode::reflect));
  CHECK_FORM(check, pad(pad(x, 1, 2, -1, PadMode::circular), 0, 3, 2, PadMode::replicate));
  CHECK_FORM(check, max_pool1d(pad(expand_dims(-abs(x), 1), 2, 1, 1), 2));
  CHECK_FORM(check, x[{Slice{}, Slice{.step = -2}}]);
  CHECK_FORM(check, tensor({x.size(0), 7, x.size(1)}));
}

TEST_CASE("ops on ragged tensors are exported with their offsets", "[onnx-exports]") {
  const auto check = [](const std::string& text, FunctionRef<Tensor(const Tensor&)> f) {
    CHECK_NOTHROW(check_on_sequences(text.substr(0, text.find('/')), f));
  };
  for (const Pool pool : {Pool::sum, Pool::mean, Pool::sqrt, Pool::max, Pool::first, Pool::last})
    check("sequence_pool", [=](const Tensor& x) { return sequence_pool(x, pool); });
  CHECK_FORM(check, x - sequence_expand(sequence_pool(x, Pool::mean), x));
  CHECK_FORM(check, sequence_pool(x * sequence_softmax(sum(x, 1, true)), Pool::sum));
  CHECK_FORM(check, sequence_conv(x, reshape(sin(arange(18.0)), {9, 2}), 3, -1));
  CHECK_FORM(check, sequence_lengths(x));
  CHECK_FORM(check, sequence_positions(x));
  CHECK_FORM(check, sequence_reverse(x));
  CHECK_FORM(check, sequence_concat({x, -x}));
  CHECK_FORM(check, sequence_pad(x, -1));
  CHECK_FORM(check, sequence_mask(sequence_lengths(x)));
  CHECK_FORM(check, sequence_unpad(tanh(sequence_pad(x)), sequence_lengths(x)));
  CHECK_FORM(check, sequence_slice(x, floor_divide(sequence_lengths(x), 3),
                                   floor_divide(sequence_lengths(x), 2)));
  CHECK_FORM(check, sequence_repeat(sequence_pool(x, Pool::sum), x));
  CHECK_FORM(check, sequence_repeat(x, x));
  CHECK_FORM(check, select_sequences(x, argsort(sequence_lengths(x), 0)));
  CHECK_FORM(check, segment_softmax(x, sequence_positions(x) % 3, 3));
}

TEST_CASE("each level of a LoD is an input of its own", "[onnx-exports]") {
  const auto documents = [](const Lod::Levels& lengths) {
    const Lod lod = Lod::from_lengths(lengths);
    return Inputs{with_lod(randn({lod.level(1).back(), 2}), lod)};
  };
  check_export("two levels",
               [](Inputs x) {
                 const Tensor sentences = sequence_pool(x[0], Pool::max);
                 return std::vector{sentences, sequence_pool(sentences, Pool::mean),
                                    select_sequences(x[0], integers({0, 0}))};
               },
               {documents({{2, 1}, {3, 1, 2}}), documents({{1, 0, 4}, {2, 0, 5, 1, 1}})});
}
