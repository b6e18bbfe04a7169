#include <thread>

#include "support/devices.h"

namespace {

void call_often(int count, const auto& call) {
  for (int i = 0; i < count; ++i) call();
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
  CHECK(module.stats().replays == 3);
}

TEST_CASE("compile takes any callable, with any arguments and result") {
  struct Report {
    Tensor loss;
    int count;
  };
  nn::Linear layer(2, 1);
  const auto report =
      compile([](nn::Linear& net, const TensorMap& batch, double scale, int& count) {
        const Tensor loss = sum(net(batch.at("x"))) * scale;
        loss.backward();
        return Report{loss, ++count};
      });
  const auto number = compile([](const std::pair<Tensor, Tensor>& both) {
    return sum(both.first * both.second).item<double>();
  });
  const auto named = compile([](Tensor& x) { return TensorMap{{"x", x = x + 1}}; });
  const auto moved =
      compile([](std::unique_ptr<int> n) { return std::make_unique<Tensor>(ones({2}) * *n); });
  const auto member = compile(&nn::Linear::forward);
  const auto itself = compile([&]() -> nn::Linear& { return layer; });
  int count = 0;
  Tensor x = zeros({2});
  for (int call = 1; call < 6; ++call) {
    const Report got = report(layer, TensorMap{{"x", x}}, call, count);
    CHECK((near(got.loss, sum(layer(x)) * call) && got.count == call));
    CHECK(refuses<TapeError>([&] { got.loss.backward(); }, {"freed"}));
    CHECK(same(named(x).at("x"), full({2}, call)));
    CHECK(number(std::pair(x, x)) == 2 * call * call);
    CHECK(same(*moved(std::make_unique<int>(call)), x));
    CHECK(same(member(layer, x), layer(x)));
    CHECK(&itself() == &layer);
  }
  CHECK((report.stats().replays >= 3 && number.stats().replays == 4));
}

TEST_CASE("the function runs at every call, and its numbers are parameters of one program") {
  int runs = 0;
  const auto f = compile([&](const Tensor& x) {
    ++runs;
    return tanh(x * runs + tensor({0.5 * runs}));
  });
  CHECK(f.summary() == "not called yet");
  for (int call = 1; call <= 300; ++call) {
    const Tensor x = randn({5});
    REQUIRE(same(f(x), tanh(x * call + 0.5 * call)));
  }
  const CompileStats stats = f.stats();
  CHECK((stats.recordings == 1 && stats.replays == 299 && stats.why_not_replayed.empty()));
  CHECK((stats.instructions == 4 && stats.kernels == 1));
  CHECK(contains(f.summary(), "Fused(add_product, tanh)"));
}

TEST_CASE("a rare branch, a variable that is bound anew and a batch that slides all hold") {
  nn::Linear net(2, 2), target(2, 2);
  const Tensor data = randn({400, 2});
  Tensor average = zeros({2}), expected = average;
  int count = 0;
  const auto f = compile([&] {
    const NoGrad off;
    net.bias += 1;
    if (++count % 50 == 0) target.copy_from(net);
    average = 0.5 * average + mean(target(data[Slice{count, count + 4}]), 0);
  });
  for (int call = 1; call <= 300; ++call) {
    f();
    const NoGrad off;
    expected = 0.5 * expected + mean(target(data[Slice{call, call + 4}]), 0);
    REQUIRE(same(average, expected));
    if (call % 50 == 0) REQUIRE(same(target.bias, net.bias));
  }
  CHECK(f.stats().replays >= 297);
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
  CHECK(f.stats().replays >= 3);
}

TEST_CASE("borrowed and exposed memory is read as it is at each op, and written at once") {
  const int64_t size = GENERATE(3, 40'000);
  Tensor exposed = zeros({size}), shown = zeros({size});
  const std::span<float> handed_out = exposed.mutable_data<float>();
  const std::span<const float> seen = shown.data<float>();
  const auto f = compile([&](float value) {
    std::vector<float> memory(size, value);
    const Tensor first = 2 * borrow(std::span(memory), {size});
    std::ranges::fill(memory, 1);
    handed_out[0] = value;
    const Tensor second = first + exposed * borrow(std::span(memory), {size});
    handed_out[0] = -1;
    borrow(std::span(memory), {size}).assign(second);
    shown += 1;
    CHECK((memory[0] == 3 * value && seen[0] == value));
    return second;
  });
  const NoGrad off;
  for (int call = 1; call < 8; ++call)
    CHECK(f(static_cast<float>(call))[0].item<int>() == 3 * call);
  CHECK(f.stats().replays >= 4);
}

TEST_CASE("reads on the host cut a call into runs, which each follow their trace") {
  static Tensor kept;  // the bodies are made once for all runs of the test
  kept = {};
  using Body = std::function<Tensor(const Tensor&)>;
  const Body body = GENERATE(
      as<Body>(), [](const Tensor& x) { return sum(x).item<double>() > 0 ? x * 2 : exp(x); },
      [](const Tensor& x) { return x * to_string(x + 1).size(); },
      [](const Tensor& x) { return record<DoubledByHand>({x + 1}) * x; },
      [](const Tensor& x) {
        const Tensor y = x + 1;
        std::vector<Tensor> parts(3);
        parallel_for(3, 1, [&](int64_t i, int64_t /*end*/) { parts[i] = select(y, 0, i) * 2; });
        return stack(parts);
      },
      [](Tensor x) {
        while (max(abs(x)).item<double>() > 0.1) x = x / 2;
        return x;
      },
      [](const Tensor& x) { return (kept = x * 3) + 1; },
      [](const Tensor& x) { return manual_seed(1), dropout(x, 0.5) + rand({3}); });
  const auto f = compile(body);
  for (int call = 0; call < 12; ++call) {
    const Tensor x = sin(arange(3.0) + call) + (call % 3 == 2 ? -9 : 9);
    const Tensor y = f(x);
    if (kept.defined()) CHECK(same(kept, x * 3));
    CHECK(same(y, body(x)));
  }
  CHECK(f.stats().replays >= 6);
}

TEST_CASE("a function that needs its real tape takes the ordinary way, and says why") {
  const Tensor w = variable({3}, DType::f32);
  Tensor hooked = variable({3}, DType::f32);
  float factor = 0;
  hooked.register_hook([&](const Tensor& grad) { return grad * factor; });
  using Body = std::function<Tensor(const Tensor&)>;
  const std::vector<std::pair<std::string, Body>> cases = {
      {"Operator of your own" + site(" at compile_test.cpp"),
       [&](const Tensor& x) {
         return grad(sum(record<DoubledByHand>({x}) * record<DoubledByHand>({w})), {w})[0];
       }},
      {"before its backward pass",
       [&](const Tensor& x) {
         const Tensor loss = sum(x * w * w);
         const auto value = loss.item<double>();
         return value * grad(loss, {w})[0];
       }},
      {"gradient hook", [&](const Tensor& x) { return grad(sum(x * hooked), {hooked})[0]; }},
      {"needs a gradient", [&](const Tensor& x) { return x * w; }},
  };
  for (const auto& [cause, body] : cases) {
    const auto f = compile(body);
    for (int call = 0; call < 6; ++call, ++factor) {
      const Tensor x = randn({3});
      CHECK(same(f(x), body(x)));
    }
    INFO(cause);
    CHECK(f.stats().replays == 0);
    CHECK(contains(f.stats().why_not_replayed,
                   cause.starts_with("gradient") || cause.starts_with("needs") ? cause : "it "));
  }
}

TEST_CASE("a compiled forward pass keeps its tape, for gradients of any order") {
  const Tensor w = variable({4});
  const auto f = compile([&](const Tensor& x) { return softmax(tanh(x * w) + 1, 1) * x; });
  CHECK(gradcheck([&](const Inputs& in) { return f(in[0]); }, {variable({3, 4})}, {.order = 2}));
  const Tensor x = randn({3, 4}, DType::f64);
  CHECK(near(grad(sum(f(x)), {w})[0], grad(sum(softmax(tanh(x * w) + 1, 1) * x), {w})[0], 1e-12));
}

TEST_CASE("a replay's writes spoil what was saved before it, or not, as plain ones do") {
  Tensor state = ones({2});
  const auto f = compile([&] { state *= 2; });
  const Tensor w = variable({2}, DType::f32);
  call_often(3, f);
  const Tensor y = sum(w * state);
  f();
  CHECK(same(grad(y, {w})[0], full({2}, 8)));

  const Tensor stale = sum(w * state);
  const NoGrad off;
  call_often(4, f);
  CHECK(refuses<TapeError>([&] { stale.backward(); }, {"written to"}));
}

TEST_CASE("an exception half way through leaves what was there as it was") {
  const int64_t size = GENERATE(2, 40'000);
  const bool reads_first = GENERATE(false, true);
  Tensor state = ones({size}), kept;
  const Tensor w = variable({size}, DType::f32);
  optim::Adam adam({w});
  bool fails = false;
  const auto f = compile([&](const Tensor& x) {
    kept = x * 2;
    state += rand({size});
    state[integers({1, 1})] += 1;
    sum(w * w).backward();
    adam.step();
    if (reads_first) sum(state + w.detach()).item<double>();
    if (fails) throw std::runtime_error("half way");
  });
  call_often(GENERATE(0, 1, 5), [&] { f(ones({2})); });
  const auto everything = [&] {
    TensorMap all = adam.state_dict();
    all.insert({{"state", state}, {"w", w.detach()}});
    if (w.grad().defined()) all["grad"] = w.grad();
    return clone(all);
  };
  const TensorMap before = everything();
  const RandomState random = current_generator().state();
  fails = true;
  CHECK(refuses<std::runtime_error>([&] { f(full({2}, 3)); }, {"half way"}));
  CHECK(same(kept, full({2}, 6)));
  CHECK(current_generator().state() == random);
  for (const auto& [key, values] : everything()) {
    INFO(key);
    CHECK(same(values, before.contains(key) ? before.at(key) : zeros_like(values)));
  }
  CHECK(everything().contains("grad") == before.contains("grad"));
}

TEST_CASE("an error that the function catches leaves what came before it") {
  for (const int64_t rows : {2, 9000}) {
    const Tensor x = randn({rows, 4});
    Tensor count = zeros({}), doubled;
    const auto labelled = compile([&](int64_t label) {
      count += 1;
      doubled = 2 * x;
      try {
        return cross_entropy(x, full({rows}, label, DType::i64)).item<double>();
      } catch (const IndexError&) {
        return -1.0;
      }
    });
    for (int calls = 0; const int64_t label : {1, 1, 1, 9, 1, 9}) {
      CHECK((labelled(label) < 0) == (label == 9));
      CHECK(count.item<int>() == ++calls);
      CHECK(same(doubled, 2 * x));
    }
  }
  const auto root = compile([](const Tensor& a) {
    try {
      return cholesky(a);
    } catch (const Error&) {
      return cholesky(a + 5 * eye(2));
    }
  });
  for (const int sign : {1, 1, 1, -1, 1, -1})
    CHECK(near(root(sign * eye(2)), (sign > 0 ? 1 : 2) * eye(2)));
}

TEST_CASE("a call that throws leaves no write on the tape, and no step in L-BFGS's history") {
  const Tensor w = tensor({1, 2}).set_requires_grad();
  Tensor total = zeros({2});
  optim::LBFGS lbfgs({w}, {.max_iter = 2});
  const auto closure = [&] {
    Tensor loss = sum(exp(w) - 5 * w);
    loss.backward();
    return loss;
  };
  lbfgs.step(closure);
  const TensorMap before = clone(lbfgs.state_dict());
  CHECK_THROWS(compile([&] {
    lbfgs.step(closure);
    total += w * 3;
    throw ValueError("given up");
  })());
  CHECK(!total.requires_grad());
  CHECK(lbfgs.state_dict().size() == before.size());
  for (const auto& [name, value] : lbfgs.state_dict()) CHECK(same(value, before.at(name)));
}

TEST_CASE("a call that runs out of memory at any point changes nothing") {
  int failures = 0;
  for (size_t capacity = 1024; capacity < 16384; capacity += 128) {
    const UseDevice there(make_plain_device(true, capacity));
    TensorMap before;
    try {
      nn::Sequential net(nn::Linear(4, 4), nn::BatchNorm1d(4));
      optim::SGD sgd(net.parameters(), {.lr = 0.1});
      const Tensor x = randn({64, 4});
      const auto step = compile([&] {
        sum(sin(net(x))).backward();
        sgd.step();
      });
      for (const auto& [key, values] : net.state_dict()) before[key] = clone(to(values, Device()));
      if (!refuses<MemoryError>([&] { step(); })) break;
      ++failures;
      for (const auto& [key, values] : net.state_dict())
        REQUIRE(same(to(values, Device()), before.at(key)));
      REQUIRE(sgd.steps() == 0);
    } catch (const MemoryError&) {
      REQUIRE(before.empty());
    }
  }
  CHECK(failures > 10);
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
  CHECK(f.stats().replays == 2);
  CHECK(contains(to_string(profiler), "Fused(exp, add)"));
  CHECK(contains(to_string(profiler), "Matmul"));
}

TEST_CASE("a compiled function takes little more memory than the plain one") {
  nn::LSTM lstm(256, 256);
  nn::Sequential frozen(nn::Linear(700, 700), nn::Tanh(), nn::Linear(700, 700));
  frozen.freeze();
  const Tensor table = variable({20'000, 32}, DType::f32), small = variable({200, 200}, DType::f32);
  const std::vector<std::function<void()>> bodies = {
      [&] {
        nn::RecurrentState state;
        for (int t = 0; t < 30; ++t) state = lstm.step(ones({4, 256}), state).state;
        sum(state.hidden).backward();
      },
      [&] {
        Tensor total = zeros({});
        for (int t = 0; t < 50; ++t) total += sum(sin(table[integers({t, 2 * t})]));
        CHECK(grad(total, {table})[0][0][0].item<float>() != 0);
      },
      [&] {
        Tensor h = ones({2, 200});
        for (int t = 0; t < 300; ++t) h = tanh(linear(h, small));
        sum(h).backward();
      },
      [&] { sum(frozen(variable({16, 700}, DType::f32))).backward(); }};
  const std::function<void()>& body = bodies.at(GENERATE(0, 1, 2, 3));
  const auto peak_of = [&](const auto& f) {
    call_often(3, f);
    release_cached_memory();
    reset_peak_memory();
    f();
    return static_cast<double>(memory_use().peak);
  };
  const double plain = peak_of(body);
  CHECK(peak_of(compile(body)) < 1.25 * plain);
}
