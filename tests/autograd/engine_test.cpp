#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/schedule.h>

#include <atomic>
#include <latch>
#include <thread>

#include "support/testing.h"

namespace {

// y = x^3, with a backward that the test supplies.
struct Cube final : Operator {
  enum class Way : uint8_t {
    in_ops,
    raw_loop,
    intermediate,
    wrong_shape,
    wrong_dtype,
    nothing,
    too_few
  };
  explicit Cube(Way chosen) : way(chosen) {}

  std::string_view name() const override { return "Cube"; }

  Tensor forward(Inputs in) override {
    const Tensor square = in[0] * in[0];
    save(in[0]);
    save(square);
    return square * in[0];
  }

  Gradients backward(const Tensor& grad) override {
    switch (way) {
      case Way::in_ops: return {3 * grad * saved(0) * saved(0)};
      case Way::intermediate: return {3 * grad * saved(1)};
      case Way::wrong_shape: return {expand_dims(grad, 0)};
      case Way::wrong_dtype: return {cast(grad, DType::f32)};
      case Way::nothing: return {Tensor()};
      case Way::too_few: return {};
      case Way::raw_loop: break;
    }
    const Tensor x = contiguous(saved(0));
    const Tensor g = contiguous(grad);
    Tensor result = zeros_like(x);
    const std::span<double> out = result.mutable_data<double>();
    for (size_t i = 0; i < out.size(); ++i)
      out[i] = 3 * g.data<double>()[i] * x.data<double>()[i] * x.data<double>()[i];
    return {result};
  }

  Way way;
};

struct PassThrough final : Operator {
  explicit PassThrough(std::vector<bool>* asked = nullptr) : needs(asked) {}
  std::string_view name() const override { return "PassThrough"; }
  Tensor forward(Inputs in) override { return in[0]; }
  Gradients backward(const Tensor& grad) override {
    if (needs) *needs = {needs_grad(0), needs_grad(1)};
    return {grad, zeros_like(grad)};
  }
  std::vector<bool>* needs;
};

struct SinCos final : MultiOperator {
  std::string_view name() const override { return "SinCos"; }
  std::vector<Tensor> forward(Inputs in) override {
    std::vector<Tensor> outputs = {sin(in[0]), cos(in[0]), in[0] > 0};
    save(outputs[0]);
    save(outputs[1]);
    return outputs;
  }
  Gradients backward(Inputs grads) override { return {grads[0] * saved(1) - grads[1] * saved(0)}; }
};

}  // namespace

TEST_CASE("gradients add up over paths and over passes") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor h = x * x;
  sum(h * x + h + h).backward();
  CHECK(same(x.grad(), tensor({7, 20})));
  x.backward({.seed = tensor({1, 1})});
  CHECK(same(x.grad(), tensor({8, 21})));
}

TEST_CASE("grad leaves grad() alone, reaches results, and gives zeros where there is no path") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor unused = ones({3}).set_requires_grad();
  const Tensor h = x * 3;
  const std::vector<Tensor> grads = grad(sum(h * h), {h, x, unused});
  CHECK(same(grads[0], tensor({6, 12})));
  CHECK(same(grads[1], tensor({18, 36})));
  CHECK(same(grads[2], zeros({3})));
  CHECK_FALSE(x.grad().defined());
  CHECK(refuses<TapeError>([&] { grad(sum(x), {x, ones({2})}); }, {"input 1"}));
}

TEST_CASE("a pass refuses a tensor without a tape, and a missing or misshapen seed") {
  const Tensor x = variable({2});
  CHECK(refuses<TapeError>([] { ones({}).backward(); }, {"no tape"}));
  CHECK(refuses<ShapeError>([&] { (x * 2).backward(); }, {"[2]", "seed"}));
  CHECK(refuses<ShapeError>([&] { (x * 2).backward({.seed = ones({3})}); }, {"[3]", "[2]"}));
}

TEST_CASE("a second pass needs retain_graph, and fails before it adds anything") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor y = sum(x * x);
  y.backward({.retain_graph = true});
  y.backward();
  CHECK(refuses<TapeError>([&] { (y + sum(x)).backward(); }, {"Mul", "retain_graph"}));
  CHECK(same(x.grad(), tensor({4, 8})));
}

TEST_CASE("derivatives of any order come from create_graph") {
  Tensor x = tensor(2, DType::f64).set_requires_grad();
  Tensor y = exp(2 * x);
  for (int order = 0; order < 4; ++order) y = grad(y, {x}, {.create_graph = true})[0];
  CHECK(near(y, 16 * exp(2 * x.detach()), 1e-12));

  pow(x, 3).backward({.create_graph = true});
  CHECK(grad(x.grad(), {x})[0].item<double>() == 12);
  x.zero_grad();
}

TEST_CASE("the guards nest, and hold for one thread") {
  const Tensor x = variable({2});
  const NoGrad off;
  CHECK_FALSE((x * 2).requires_grad());
  bool elsewhere = false;
  std::thread([&] { elsewhere = (x * 2).requires_grad(); }).join();
  CHECK(elsewhere);
  {
    const EnableGrad on;
    CHECK((x * 2).requires_grad());
  }
  CHECK_FALSE(is_grad_enabled());
}

TEST_CASE("a chain of a million ops is differentiated, and dropped, without recursion") {
  const int64_t before = live_bytes();
  for (const bool differentiate : {true, false}) {
    const Tensor x = ones({}).set_requires_grad();
    const Tensor one = ones({}).set_requires_grad(!differentiate);
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y * one;
    if (differentiate) CHECK(grad(y, {x})[0].item<float>() == 1);
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("a saved output makes no cycle, and a pass frees saved values as it goes") {
  const Tensor x = variable({1 << 15});
  const int64_t before = live_bytes();
  Tensor y = sum(tanh(exp(sigmoid(x))));
  const int64_t recorded = live_bytes() - before;
  grad(y, {x});
  CHECK(live_bytes() - before < recorded / 100);
  y = sum(grad(sum(tanh(x)), {x}, {.create_graph = true})[0]);
  y = Tensor();
  CHECK(live_bytes() == before);
}

TEST_CASE("an Operator in ops is differentiable twice, and one that leaves the tape says so") {
  using enum Cube::Way;
  const Tensor x = variable({3});
  CHECK(gradcheck([](const Inputs& in) { return record<Cube>(in, in_ops); }, {x}, {.order = 2}));
  for (const Cube::Way way : {raw_loop, intermediate}) {
    const Tensor slope = grad(sum(record<Cube>({x}, way)), {x}, {.create_graph = true})[0];
    CHECK(near(slope, 3 * x * x));
    CHECK(refuses<TapeError>([&] { grad(sum(slope), {x}); }, {"Cube", "twice"}));
  }
}

TEST_CASE("the engine names an Operator whose gradients do not fit") {
  using enum Cube::Way;
  const auto run = [](Cube::Way way) {
    return [way] { sum(record<Cube>({variable({3})}, way)).backward(); };
  };
  CHECK(refuses<TapeError>(run(wrong_shape), {"Cube", "[1, 3]", "[3]"}));
  CHECK(refuses<TapeError>(run(wrong_dtype), {"Cube", "float32", "float64"}));
  CHECK(refuses<TapeError>(run(nothing), {"Cube", "no gradient"}));
  CHECK(refuses<TapeError>(run(too_few), {"Cube", "0 gradients for 1"}));
  CHECK(is_grad_enabled());
}

TEST_CASE("record returns a fresh handle, and a gradient that nobody needs is not asked for") {
  const Tensor a = variable({2});
  const Tensor b = variable({2});
  std::vector<bool> needs;
  const Tensor y = record<PassThrough>({a, b}, &needs);
  CHECK_FALSE(y.is_same(a));
  CHECK(a.is_leaf());
  grad(sum(y), {a});
  CHECK(needs == std::vector{true, false});
  CHECK(
      refuses<ValueError>([&] { record<PassThrough>({a, Tensor()}); }, {"PassThrough", "input 1"}));
}

TEST_CASE(
    "a MultiOperator gets zeros for its unused outputs, and its saved outputs differentiate") {
  const Tensor x = variable({4});
  CHECK_FALSE(record<SinCos>({x})[2].requires_grad());
  CHECK(near(grad(sum(record<SinCos>({x})[1]), {x})[0], -sin(x)));
  const auto product = [](const Inputs& in) {
    const std::vector<Tensor> parts = record<SinCos>(in);
    return parts[0] * parts[1];
  };
  CHECK(gradcheck(product, {x}, {.order = 2}));
}

TEST_CASE("hooks see a complete gradient once, may replace it, and can be removed") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor h = (x * 2).retain_grad();
  std::vector<Tensor> seen;
  h.register_hook([&](const Tensor& grad) { seen.push_back(grad); });
  const int doubling = h.register_hook([](const Tensor& grad) { return grad * 10; });
  const Tensor y = sum(h + h * 2);
  y.backward({.retain_graph = true});
  REQUIRE(seen.size() == 1);
  CHECK(same(seen[0], tensor({3, 3})));
  CHECK(same(h.grad(), tensor({30, 30})));
  CHECK(same(x.grad(), tensor({60, 60})));

  h.remove_hook(doubling);
  CHECK(same(grad(y, {x}, {.retain_graph = true})[0], tensor({6, 6})));
  x.register_hook([](const Tensor& grad) { return sum(grad); });
  CHECK(refuses<TapeError>([&] { y.backward(); }, {"hook", "[]", "[2]"}));
  CHECK(refuses<IndexError>([&] { h.remove_hook(doubling); }));
}

TEST_CASE("a Stepper reports each Operator, its summed axes and the leaves that it completes") {
  const Tensor a = variable({2, 1, 3});
  const Tensor b = variable({4, 1});
  Stepper stepper(sum(expand(a * b, {5, 2, 4, 3})) + sum(b));
  CHECK(stepper.remaining() == 5);

  const Step expanded = stepper.run_to_op("expand");
  CHECK(expanded.op == "Expand");
  CHECK(expanded.reduced_axes == std::vector<std::vector<int>>{{0}});
  const Step product = stepper.run_to_op("Mul");
  CHECK(product.reduced_axes == std::vector<std::vector<int>>{{1}, {0, 2}});
  CHECK(same(product.grad_outputs[0], full({2, 4, 3}, 5, DType::f64)));
  CHECK(near(product.grad_inputs[1], expand(5 * sum(a), {4, 1})));
  CHECK(product.finished[0].is_same(a));
  stepper.finish();
  CHECK_FALSE(stepper.next().has_value());
  CHECK(near(b.grad(), product.grad_inputs[1] + 1));
}

TEST_CASE("a Stepper runs on to a named tensor, and suggests names for a mistyped one") {
  const Tensor x = variable({3});
  const Tensor hidden = tanh(x).set_name("hidden");
  Stepper stepper(sum(hidden * hidden + hidden));
  CHECK(refuses<ValueError>([&] { stepper.run_to_tensor("hiden"); }, {"\"hidden\""}));
  CHECK(refuses<ValueError>([&] { stepper.run_to_op("Tnah"); }, {"\"Tanh\""}));
  CHECK(stepper.remaining() == 4);
  CHECK(near(stepper.run_to_tensor("hidden").named[0].grad, 2 * hidden + 1));
  CHECK(stepper.ops_ahead() == std::vector<std::string>{"Tanh"});
  CHECK_FALSE(x.grad().defined());
}

TEST_CASE("a Stepper can be dropped half way, or interleaved with other passes") {
  const Tensor x = variable({100});
  const int64_t before = live_bytes();
  {
    const Tensor y = sum(tanh(exp(x) * x));
    Stepper stepper(y, {.retain_graph = true});
    stepper.next();
    stepper.next();
    CHECK(is_grad_enabled());
    CHECK(grad(y, {x}, {.retain_graph = true})[0].shape() == x.shape());
    stepper.next();
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("a write into a gradient does not reach a sibling's") {
  const Tensor a = ones({2}).set_requires_grad();
  const Tensor b = ones({2}).set_requires_grad();
  a.register_hook([](Tensor grad) { grad *= 0; });
  sum((a + b) * tensor({3, 3})).backward();
  CHECK(same(a.grad(), zeros({2})));
  CHECK(same(b.grad(), tensor({3, 3})));

  struct Scribbler final : Operator {
    std::string_view name() const override { return "Scribbler"; }
    Tensor forward(Inputs in) override { return in[0] * 2; }
    Gradients backward(const Tensor& grad) override { return {grad.detach() *= 2}; }
  };
  CHECK(refuses<TapeError>([&] { sum((record<Scribbler>({b}) + b) * b).backward(); },
                           {"Scribbler", "clone()"}));
}

TEST_CASE("under create_graph a retained gradient is on the tape, and is freed with its tensor") {
  Tensor x = tensor({1, 2}).set_requires_grad();
  const int64_t before = live_bytes();
  {
    const Tensor h = (x * 2).retain_grad();
    sum(h * h).backward({.create_graph = true});
    CHECK(same(h.grad(), tensor({4, 8})));
    CHECK(same(grad(sum(h.grad()), {x})[0], tensor({4, 4})));
    x.zero_grad();
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("of two passes that would both free a shared result, one is refused") {
  for (int round = 0; round < 200; ++round) {
    const Tensor x = ones({64}).set_requires_grad();
    const Tensor shared = x * x;
    const Tensor losses[] = {sum(shared), sum(shared)};
    std::atomic<int> refused = 0;
    std::latch start(2);
    const auto unwind = [&](const Tensor& loss) {
      start.arrive_and_wait();
      try {
        loss.backward();
      } catch (const TapeError&) {
        ++refused;
      }
    };
    std::thread other(unwind, losses[0]);
    unwind(losses[1]);
    other.join();
    REQUIRE(refused == 1);
    REQUIRE(same(x.grad(), full({64}, 2)));
  }
}

TEST_CASE("grad() visits nothing from before its inputs, however long the tape") {
  Tensor q = tensor({0.5}).set_requires_grad();
  for (int i = 0; i < 300; ++i) q = q - 0.01 * grad(sum(cos(q)), {q}, {.create_graph = true})[0];
  const auto visits = [](const Tensor& y, const Tensor& input) {
    const detail::Edge root = detail::edge_to(y);
    const detail::Targets targets{{input}};
    return detail::Schedule(root, &targets).vertices().size();
  };
  CHECK(visits(sum(cos(q)), q) == 3);
  const Tensor late = ones({1}).set_requires_grad();
  CHECK(visits(sum(q * late), late) == 4);
  CHECK(same(grad(sum(q * late), {late})[0], q.detach()));
}

TEST_CASE("a hook that was removed leaves nothing behind, and its number is not used again") {
  const Tensor x = ones({1}).set_requires_grad();
  const auto doubling = [](const Tensor& g) { return 2 * g; };
  const int first = x.register_hook(doubling);
  x.remove_hook(first);
  for (int i = 0; i < 1000; ++i) x.remove_hook(x.register_hook(doubling));
  x.register_hook(doubling);
  CHECK(detail::notes_of(x).hooks.size() == 1);
  CHECK(refuses<IndexError>([&] { x.remove_hook(first); }));
  CHECK(same(grad(sum(x), {x})[0], tensor({2})));
}
