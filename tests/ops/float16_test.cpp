#include <cmath>

#include "support/devices.h"

namespace {

constexpr std::array sixteen_bit_dtypes = {DType::f16, DType::bf16};

double rounding_of(DType dtype) { return dtype == DType::f16 ? 0x1p-11 : 0x1p-8; }

Tensor widened(const Tensor& x) { return cast(x, DType::f32); }

}  // namespace

TEST_CASE("numbers round to the nearest even 16-bit one, at every size", "[device]") {
  for (const Device device : {Device(), tested_device()}) {
    const UseDevice there(device);
    const auto rounds = [](DType dtype, const NestedList& given, const NestedList& expected) {
      return same(widened(cast(tensor(given), dtype)), tensor(expected)) &&
             same(widened(tensor(given, dtype)), tensor(expected));
    };
    CHECK(rounds(DType::f16,
                 {2049, 2051, -65519, 65520, 0x1p-25, 0x1.8p-24, 0x1.FFCp-15, NAN, -0.0},
                 {2048, 2052, -65504, HUGE_VAL, 0, 0x1p-23, 0x1p-14, NAN, -0.0}));
    CHECK(rounds(DType::bf16, {257, 259, -3.4e38, 0x1p-100, NAN},
                 {256, 260, -HUGE_VAL, 0x1p-100, NAN}));
    const Tensor x = cast(arange(-4, 4), DType::bf16);
    CHECK(same(cast(cast(x, DType::f16), DType::i64), arange(-4, 4)));
    CHECK(same(widened(x[integers({7, 0})] * 2 + full({}, 1, DType::bf16)), tensor({7, -7})));
    CHECK(x[0].item<double>() == -4);
  }
  CHECK(to_string(tensor({0.5, 2}, DType::bf16)) == "tensor([0.5, 2.0], dtype=bfloat16)");
}

TEST_CASE("every registered Operator takes 16 bits, forward and backward, eager and compiled") {
  for (const DType dtype : sixteen_bit_dtypes) {
    for (const OpEntry& entry : registered_ops()) {
      for (const Sample& sample : entry.samples) {
        INFO(entry.name << " in " << dtype);
        std::vector<Tensor> half, wide;
        for (const Tensor& input : sample.draw()) {
          half.push_back(cast(input.detach(), dtype).set_requires_grad());
          wide.push_back(widened(half.back().detach()).set_requires_grad());
        }
        const auto results_for = [&](const Inputs& inputs) {
          const Tensor y = sample.call(inputs);
          const Tensor seed = cast(cast(randn(y.shape()), dtype), y.dtype());
          std::vector<Tensor> all = grad(y, inputs, {.seed = seed});
          all.push_back(y.detach());
          return all;
        };
        const std::vector<Tensor> expected = computed_on({}, [&] { return results_for(wide); });
        const std::vector<Tensor> actual = computed_on({}, [&] { return results_for(half); });
        const std::vector<Tensor> compiled =
            computed_on({}, [&] { return compile(results_for)(Inputs(half)); });
        for (size_t i = 0; i < expected.size(); ++i) {
          CHECK(actual[i].dtype() ==
                (expected[i].dtype() == DType::f32 ? dtype : expected[i].dtype()));
          CHECK(near(widened(actual[i]), widened(expected[i]), 16 * rounding_of(dtype)));
          CHECK(near(widened(compiled[i]), widened(actual[i]), 4 * rounding_of(dtype)));
        }
      }
    }
  }
}

TEST_CASE("sums and plain numbers keep the digits and the range of float32") {
  for (const DType dtype : sixteen_bit_dtypes) {
    const Tensor x = full({5000}, 1024, dtype);
    CHECK(same(mean(x), tensor(1024, dtype)));
    CHECK(same(sum(x / 1024), tensor(5000, dtype)));
    CHECK(same(stddev(concat({x, -x})), tensor(1024, dtype)));
    CHECK(same(sequence_pool(from_sequences({x}), Pool::mean), tensor({1024}, dtype)));
    CHECK(same(x[0] * 1e-9, tensor(1024e-9, dtype)));
    CHECK(same(cross_entropy(zeros({100'000, 2}, dtype), zeros({100'000}, DType::i64)),
               tensor(std::log(2), dtype)));
    CHECK(max(rand({20'000}, dtype)).item<double>() < 1);
    CHECK(all(isfinite(nan_to_num(x / 0))).item<bool>());
    CHECK(argmax(arange(9.0, dtype)).item<int>() == 8);

    CHECK((x + arange(5000)).dtype() == dtype);
    CHECK((x * tensor(2.0)).dtype() == dtype);
    CHECK((x + zeros({1})).dtype() == DType::f32);
    Tensor target = clone(x);
    target[Slice{1}] *= 0.5;
    index_assign(target, 0, integers({2}), 3);
    CHECK(target[Slice{0, 4}].to_vector<int>() == std::vector{1024, 512, 3, 512});
  }
  CHECK(promote(DType::f16, DType::bf16) == DType::f32);
}

TEST_CASE("a 16-bit weight is multiplied as it lies, in either layout and by any count of rows") {
  on_every_instruction_set([] {
    for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
      for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
        const Tensor weight = relaid(cast(randn({301, 277}), dtype), layout);
        const Tensor bias = randn({301});
        for (const int64_t rows : {1, 2, 30}) {
          const Tensor x = randn({rows, 277});
          CHECK(near(linear(x, weight, bias), widened(linear(x, cast(weight, DType::f64), bias))));
        }
      }
    }
  });
  CHECK(same_on_any_threads([] {
    const Tensor weight = cast(randn({900, 700}), DType::bf16);
    return std::vector{matmul(randn({900}), weight), linear(randn({700}), weight),
                       linear(randn({5, 700}), weight), matmul(randn({900}), widened(weight))};
  }));
}

TEST_CASE("files keep 16 bits, and load them as float32 unless asked") {
  const TemporaryFolder folder;
  const std::string path = folder.path("file");
  const TensorMap saved = {
      {"a", randn({3, 30'001}, DType::f16)}, {"b", randn({3}, DType::bf16)}, {"c", arange(2)}};
  save_safetensors(path, saved);
  for (const auto& [key, x] : saved) {
    const bool floating = is_floating(x.dtype());
    CHECK(same(load_safetensors(path).at(key), floating ? widened(x) : x));
    CHECK(same(load_safetensors_with(path, {.keep_16_bits = true}).at(key), x));
    CHECK(same(load_safetensors_with(path, {.floating = DType::bf16}).at(key),
               floating ? cast(x, DType::bf16) : x));
    save_npy(folder.path("npy"), x);
    CHECK(same(load_npy(folder.path("npy")), floating ? widened(x) : x));
  }
}

TEST_CASE("an optimizer adds up steps that are too small for 16 bits, also compiled and resumed") {
  struct Descent {
    void steps(int count) const {
      for (int i = 0; i < count; ++i) step();
    }
    Tensor weight = ones({3}, DType::bf16).set_requires_grad();
    optim::Adam adam{{weight}, {.lr = 1e-4}};
    Compiled<std::function<void()>> step = compile(std::function<void()>([this] {
      adam.zero_grad();
      sum(weight).backward();
      adam.step();
    }));
  } first, second;
  first.steps(10);
  CHECK(same(first.weight.detach(), ones({3}, DType::bf16)));
  CHECK(first.step.stats().replays > 0);
  CHECK(first.adam.state_dict().at("state.0.exp_avg").dtype() == DType::f32);

  const TemporaryFolder folder;
  nn::Checkpoint().add("weight", first.weight).add("adam", first.adam).save(folder.path("run"));
  nn::Checkpoint().add("weight", second.weight).add("adam", second.adam).load(folder.path("run"));
  second.steps(90);
  CHECK(near(second.adam.state_dict().at("state.0.master"), full({3}, 0.99)));
  CHECK(same(second.weight.detach(), full({3}, 0.99, DType::bf16)));
  second.weight.assign(5);
  second.steps(1);
  CHECK(same(second.weight.detach(), full({3}, 5, DType::bf16)));
}

TEST_CASE("clipping, running statistics and averages are not left to 16 bits") {
  Tensor weight = zeros({4}, DType::f16).set_requires_grad();
  sum(weight * 40000).backward();
  CHECK(optim::clip_gradients({weight}, 1e-3).item<double>() == 80000);
  CHECK(near(weight.grad(), full({4}, 5e-4)));

  nn::BatchNorm1d norm(1);
  norm.to(DType::bf16);
  const Tensor x = tensor({{99}, {101}}, DType::bf16);
  for (int batch = 0; batch < 200; ++batch) norm(x);
  norm.eval();
  CHECK(same(norm(x), tensor({{-0.7071}, {0.7071}}, DType::bf16)));
  CHECK(refuses<DTypeError>([&] { norm.average_from(norm, 0.001); }, {"float32"}));
}

TEST_CASE("the gradients of a 16-bit weight add up in float32", "[device]") {
  const Tensor w = ones({1}, DType::bf16).set_requires_grad();
  const auto used_often = [](const Tensor& weight) {
    Tensor total = zeros({1});
    for (int i = 0; i < 301; ++i) total = total + weight * ones({1});
    return sum(total);
  };
  check_in_every_way(
      [&](Inputs in) {
        in[0].zero_grad();
        used_often(in[0]).backward();
        return in[0].grad();
      },
      {w}, tensor({301}));
  CHECK(same(grad(used_often(w[Slice{}]), {w})[0], tensor({300}, DType::bf16)));

  Tensor stepped = zeros({1}, DType::bf16).set_requires_grad();
  optim::SGD sgd({stepped}, {.lr = 1});
  for (int pass = 0; pass < 1001; ++pass) sum(stepped).backward();
  sgd.step();
  CHECK(same(sgd.state_dict().at("state.0.master"), tensor({-1001})));
}
