#include <thread>

#include "support/devices.h"

namespace {

void call_often(int count, const auto& call) {
  for (int i = 0; i < count; ++i) call();
}

// The count of calls that pass before one throws a ValueError with the parts in its message.
int calls_until_refusal(const std::function<void()>& call, const std::vector<std::string>& parts) {
  for (int count = 0; count < 300; ++count) {
    try {
      call();
    } catch (const ValueError& error) {
      for (const std::string& part : parts) CHECK(contains(error.what(), part));
      return count;
    }
  }
  return 300;
}

struct DoubledByHand final : Operator {
  std::string_view name() const override { return "DoubledByHand"; }
  Tensor forward(Inputs in) override {
    Tensor y = zeros_like(in[0]);
    std::ranges::transform(contiguous(in[0]).data<float>(), y.mutable_data<float>().begin(),
                           [](float x) { return 2 * x; });
    return y;
  }
  Gradients backward(const Tensor& grad) override { return {2 * grad}; }
};

}  // namespace

TEST_CASE("a compiled function takes and returns tensors in every form") {
  const Tensor x = tensor({1, 2});
  Tensor total = zeros({2});
  const auto nothing = compile([&] { total += x; });
  const auto tuple =
      compile([](Tensor a, const Tensor& b) { return std::tuple(a + b, Tensor(), a * b); });
  const auto array = compile([](const auto& a) { return std::array{a, -a}; });
  const auto list =
      compile([](const std::vector<Tensor>& in) { return std::vector{in[1], in[0]}; });
  const Function function = compile([](const Inputs& in) { return in[0] - in[1]; });
  nn::Linear layer(2, 3);
  const auto module = compile(layer);
  const NoGrad no_grad;
  for (int call = 0; call < 4; ++call) {
    nothing();
    const auto [added, none, multiplied] = tuple(x, 3 * x);
    CHECK((same(added, 4 * x) && !none.defined() && same(multiplied, tensor({3, 12}))));
    CHECK(same(array(x)[1], -x));
    CHECK(same(list({x, 2 * x})[0], 2 * x));
    CHECK(same(function({x, 3 * x}), -2 * x));
    CHECK(same(module(x), layer(x)));
    layer.weight += 1;
  }
  CHECK(same(total, 4 * x));
  CHECK(module.stats().replays == 2);
}

TEST_CASE("a function is replayed after two recordings, and recorded again at growing intervals") {
  std::vector<int> runs;
  int call = 0;
  const auto f = compile([&](const Tensor& x) {
    runs.push_back(call);
    return tanh(x * 2 + 1);
  });
  CHECK(f.summary() == "not called yet");
  for (; call < 1000; ++call) {
    const Tensor x = randn({5});
    REQUIRE(same(f(x), tanh(x * 2 + 1)));
  }
  CHECK(runs == std::vector{0, 1, 6, 17, 40, 87, 184, 377, 628, 879});
  const CompileStats stats = f.stats();
  CHECK((stats.recordings == 10 && stats.replays == 990 && stats.why_not_replayed.empty()));
  CHECK((stats.instructions == 4 && stats.kernels == 1));
  CHECK(contains(f.summary(), "Fused(add_product, tanh)"));
}

TEST_CASE("results are new tensors, which no later call changes") {
  Tensor state = zeros({2});
  const auto f = compile([&](const Tensor& x) {
    state += x;
    return std::array{state, x, tensor({7, 8})};
  });
  const Tensor x = ones({2});
  std::vector<std::array<Tensor, 3>> all;
  for (int call = 0; call < 5; ++call) {
    all.push_back(f(x));
    CHECK(same(all.back()[2], tensor({7, 8})));
    all.back()[1].assign(0);
    all.back()[2].assign(0);
  }
  for (int call = 0; call < 5; ++call) CHECK(same(all[call][0], full({2}, call + 1.0)));
}

TEST_CASE("dead and repeated work is dropped, and an expansion is never written out") {
  const Lod lod = Lod::from_lengths({std::vector<int64_t>(64, 50)});
  const Tensor q = variable({64, 128}, DType::f32);
  const Tensor k = with_lod(randn({lod.rows(), 128}), lod);
  const auto attend = compile([&] {
    matmul(k, transpose(k, 0, 1));
    const auto scores = [&] { return sum(sequence_expand(q, k) * k, 1, true); };
    const Tensor y = sequence_pool(k * sequence_softmax(scores() + scores()), Pool::sum);
    return grad(y, {q}, {.seed = ones_like(y)})[0];
  });
  const int64_t before = live_bytes();
  reset_peak_memory();
  attend();
  CHECK(memory_use().peak - before < k.numel() * 4 / 2);
  CHECK(attend.stats().kernels == 1);
}

TEST_CASE("the gradients of many slices cost their own size, not the whole's each") {
  const Tensor x = variable({40, 1000}, DType::f32);
  const auto f = [&] {
    Tensor h = zeros({1000});
    for (int64_t t = 0; t < 40; ++t) h = tanh(h + select(x, 0, t));
    return grad(sum(h), {x})[0];
  };
  const auto compiled = compile(f);
  CHECK(near(compiled(), f()));
  const std::string summary = compiled.summary();
  CHECK(summary.find("[40000, 1]") == summary.rfind("[40000, 1]"));
}

TEST_CASE("a number that changes outside the arguments is caught, with its line") {
  double scale = 2;
  Tensor total = zeros({});
  const auto f = compile([&](const Tensor& x) { total += sum(x * scale); });
  const int line = __LINE__ - 1;
  const auto call = [&] { f(ones({3})); };
  call_often(GENERATE(2, 30, 700), call);
  scale = 0.5;
  Tensor before;
  CHECK(calls_until_refusal(
            [&] { before = clone(total), call(); },
            {"the number 2 has become 0.5", site(fmt::format("compile_test.cpp:{}", line))}) < 256);
  CHECK(same(total, before));

  for (scale = 1; scale < 3; scale += 1) {
    total.assign(0);
    call_often(4, call);
    CHECK(total.item<double>() == 12 * scale);
  }
  CHECK(contains(f.stats().why_not_replayed, "changed after it had been replayed"));
}

TEST_CASE("a number that changes at every call is right at every call") {
  int count = 0;
  const auto f = compile([&](const Tensor& x) { return x * count; });
  for (; count < 6; ++count) CHECK(f(ones({})).item<int>() == count);
  CHECK(contains(f.stats().why_not_replayed, "the number 4 has become 5"));
}

TEST_CASE("DebugMode records each call, so it catches a change at once") {
  double p = 0.5;
  const Tensor w = variable({4});
  const auto f = compile([&](const Tensor& x) { return grad(sum(dropout(x * w, p) * w), {w})[0]; });
  call_often(3, [&] { f(randn({4}, DType::f64)); });
  const DebugMode debug;
  f(randn({4}, DType::f64));
  CHECK(f.stats().replays == 1);
  p = 0.25;
  CHECK(refuses<ValueError>([&] { f(randn({4}, DType::f64)); }, {"DropoutFactors"}));
}

TEST_CASE("a captured tensor that is rebound is caught") {
  Tensor w = ones({3});
  const bool old_one_lives = GENERATE(false, true);
  const Tensor old = old_one_lives ? w : Tensor();
  const auto f = compile([&](const Tensor& x) { return x * w; });
  call_often(3, [&] { f(ones({3})); });
  w = full({3}, 2.0);
  CHECK(calls_until_refusal([&] { f(ones({3})); }, {"another tensor of shape [3]"}) <=
        (old_one_lives ? 4 : 0));
  CHECK(same(f(ones({3})), w));
}

TEST_CASE("an argument that the function also captures is told from it") {
  Tensor w = tensor({1, 2});
  const auto f = compile([&](const Tensor& x) {
    w += 1;
    return x - w;
  });
  for (const bool passes_w : {true, true, true, true, false, false, false, true, false, true}) {
    const Tensor x = passes_w ? w : randn({2});
    const Tensor y = f(x);
    CHECK(same(y, x - w));
  }
}

TEST_CASE("borrowed arguments may overlap at one call and not at another") {
  const auto f = compile([](Tensor to, const Tensor& from) {
    to.assign(from + 0);
    to += from;
  });
  for (const int gap : {3000, 3000, 3000, 1, 0, 3000}) {
    std::vector<float> memory = randn({6000}).to_vector<float>();
    std::vector<float> expected = memory;
    const auto view = [](std::vector<float>& values, int start) {
      return borrow(std::span(values).subspan(start, 3000), {3000});
    };
    f(view(memory, gap), view(memory, 0));
    view(expected, gap).assign(view(expected, 0));
    view(expected, gap) += view(expected, 0);
    CHECK(memory == expected);
  }
  CHECK(f.stats().replays == 4);
}

TEST_CASE("a function that needs the host is recorded at each call, and says why") {
  Tensor kept;
  const Tensor w = variable({3}, DType::f32);
  Tensor hooked = variable({3}, DType::f32);
  int hook_calls = 0;
  hooked.register_hook([&](const Tensor& /*grad*/) { ++hook_calls; });
  using Body = std::function<Tensor(const Tensor&)>;
  const std::vector<std::pair<std::string, Body>> cases = {
      {"reads a value on the host" + site(" at compile_test.cpp"),
       [](const Tensor& x) { return sum(x).item<double>() > 0 ? x * 2 : exp(x); }},
      {"reads a value", [](const Tensor& x) { return x * to_string(x + 1).size(); }},
      {"hands elements", [](const Tensor& x) { return record<DoubledByHand>({x + 1}) * x; }},
      {"hands elements",
       [](const Tensor& x) {
         std::vector<float> memory(3, 1);
         const Tensor y = x * borrow(std::span(memory), {3});
         std::ranges::fill(memory, 0);
         return y + 1;
       }},
      {"other threads",
       [](const Tensor& x) {
         const Tensor y = x + 1;
         std::vector<Tensor> parts(3);
         parallel_for(3, 1, [&](int64_t i, int64_t /*end*/) { parts[i] = select(y, 0, i) * 2; });
         return stack(parts);
       }},
      {"keeps a tensor", [&](const Tensor& x) { return (kept = x * 3) + 1; }},
      {"state of a generator", [](const Tensor& x) { return manual_seed(1), x + rand({3}); }},
      {"gradient hook", [&](const Tensor& x) { return grad(sum(x * hooked), {hooked})[0]; }},
      {"needs a gradient", [&](const Tensor& x) { return x * w; }},
  };
  for (const auto& [cause, body] : cases) {
    const auto f = compile(body);
    for (int call = 0; call < 6; ++call) {
      const Tensor x = randn({3}) + (call % 3 == 2 ? -9 : 9);
      const Tensor y = f(x);
      if (cause == "keeps a tensor") CHECK(same(kept, x * 3));
      CHECK(same(y, body(x)));
    }
    CHECK(f.stats().replays == 0);
    CHECK(contains(f.stats().why_not_replayed, cause));
  }
  CHECK(hook_calls == 12);
}

TEST_CASE("a compiled forward pass keeps its tape, for gradients of any order") {
  const Tensor w = variable({4});
  const auto f = compile([&](const Tensor& x) { return softmax(tanh(x * w) + 1, 1) * x; });
  CHECK(gradcheck([&](const Inputs& in) { return f(in[0]); }, {variable({3, 4})}, {.order = 2}));
  const Tensor x = randn({3, 4}, DType::f64);
  CHECK(near(grad(sum(f(x)), {w})[0], grad(sum(softmax(tanh(x * w) + 1, 1) * x), {w})[0], 1e-12));
  CHECK(f.stats().kernels == 1);
}

TEST_CASE("a replay raises the versions of what it writes") {
  Tensor state = ones({2});
  const auto f = compile([&] { state *= 2; });
  call_often(2, f);
  const Tensor y = sum(variable({2}, DType::f32) * state);
  f();
  CHECK(refuses<TapeError>([&] { y.backward(); }, {"written to"}));
}

TEST_CASE("an exception half way through leaves what was there as it was") {
  Tensor state = ones({2});
  Tensor kept;
  bool fails = true;
  const auto f = compile([&](const Tensor& x) {
    kept = x * 2;
    state += rand({2});
    if (fails) throw std::runtime_error("half way");
  });
  const RandomState before = current_generator().state();
  CHECK(refuses<std::runtime_error>([&] { f(ones({2})); }, {"half way"}));
  CHECK((same(state, ones({2})) && same(kept, full({2}, 2.0))));
  CHECK(current_generator().state() == before);
  fails = false;
  f(ones({2}));
  CHECK(all(state > 1).item<bool>());
}

TEST_CASE("recompute() still finds a segment that has changed") {
  const Tensor w = variable({300, 50});
  double scale = 1;
  const auto f = compile([&](const Tensor& change) {
    const Tensor y = recompute([&](const Inputs& in) { return tanh(sum(in[0] * scale, 0)); }, {w});
    scale += static_cast<double>(change.numel());
    return grad(sum(y), {w})[0];
  });
  call_often(3, [&] { f(zeros({0})); });
  CHECK(f.stats().replays == 1);
  CHECK(refuses<TapeError>([&] { f(zeros({1})); }, {"another result"}));
}

TEST_CASE("compiled functions nest, and run on several threads at once") {
  const auto inner = compile([](const Tensor& x) { return sum(x * x, 0); });
  const auto outer = compile([&](const Tensor& x) { return inner(x + 1) * 2; });
  const Tensor x = randn({200, 30});
  const Tensor expected = outer(x);
  CHECK(near(expected, sum((x + 1) * (x + 1), 0) * 2));
  std::atomic<int> wrong = 0;
  const auto work = [&] {
    call_often(50, [&] { wrong += any(not_equal(outer(x), expected)).item<int>(); });
  };
  std::thread other(work);
  work();
  other.join();
  CHECK(wrong == 0);
}

TEST_CASE("memory stays flat over calls whose shapes never repeat") {
  const Tensor w = variable({}, DType::f32);
  const auto f = compile([&](const Tensor& x) { return grad(sum(tanh(x * w)), {w})[0]; });
  const Tensor table = ones({200, 100});
  int64_t early = 0;
  for (int64_t call = 0; call < (SPOOL_SANITIZED ? 1000 : 10000); ++call) {
    f(slice(slice(table, 0, 0, 2 + call / 98), 1, 0, 2 + call % 98));
    if (call == 200) early = live_bytes();
  }
  CHECK(live_bytes() < early + 4096);
  CHECK(contains(f.stats().why_not_replayed, "new at each call"));
}

TEST_CASE("the profiler shows a replay's kernels") {
  const auto f = compile([](const Tensor& x) { return matmul(exp(x) + 1, x); });
  call_often(2, [&] { f(ones({2, 2})); });
  const Profiler profiler;
  f(ones({2, 2}));
  CHECK(f.stats().replays == 1);
  CHECK(contains(to_string(profiler), "Fused(exp, add)"));
  CHECK(contains(to_string(profiler), "Matmul"));
}
