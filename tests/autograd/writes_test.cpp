// Writes in place: their forms, what they keep safe, and what they refuse.
#include <spool/ops/eigen.h>

#include "support/ragged.h"

namespace {

// The bytes of the tensors that a computation makes.
double bytes_made_by(FunctionRef<void()> compute) {
  const uint64_t before = detail::array_bytes_made();
  compute();
  return static_cast<double>(detail::array_bytes_made() - before);
}

}  // namespace

TEST_CASE("every kind of subscript takes a write") {
  const auto after = [](FunctionRef<void(Tensor&)> write) {
    Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
    write(x);
    return x;
  };
  const Tensor ids = integers({1, 0, 1});
  CHECK(same(after([](Tensor& x) { x[0] = 1; }), tensor({{1, 1, 1}, {4, 5, 6}})));
  CHECK(same(after([](Tensor& x) { x[0] = x[1]; }), tensor({{4, 5, 6}, {4, 5, 6}})));
  CHECK(same(after([](Tensor& x) { x[0][0] = x[1][-1] = 0; }), tensor({{0, 2, 3}, {4, 5, 0}})));
  CHECK(same(after([](Tensor& x) { x[x > 4] = 0; }), tensor({{1, 2, 3}, {4, 0, 0}})));
  CHECK(
      same(after([](Tensor& x) { x[x > 4] *= tensor({2, 3}); }), tensor({{1, 2, 3}, {4, 10, 18}})));
  CHECK(same(after([](Tensor& x) { x[x > 4].assign(7); }), tensor({{1, 2, 3}, {4, 7, 7}})));
  CHECK(same(after([&](Tensor& x) { x[ids] += 1; }), tensor({{2, 3, 4}, {6, 7, 8}})));
  CHECK(same(after([&](Tensor& x) { x[{ids, ids}] -= tensor({1, 2, 3}); }),
             tensor({{-1, 2, 3}, {4, 1, 6}})));
  CHECK(same(after([&](Tensor& x) { x[{0, ids}] = tensor({7, 8, 9}); }),
             tensor({{8, 9, 3}, {4, 5, 6}})));
  CHECK(same(after([](Tensor& x) { x[Slice{.step = -1}] = x; }), tensor({{4, 5, 6}, {1, 2, 3}})));
  CHECK(same(after([](Tensor& x) { x[{ellipsis, Slice{1}}] += x[{ellipsis, Slice{0, -1}}]; }),
             tensor({{1, 3, 5}, {4, 9, 11}})));
  CHECK(same(after([](Tensor& x) { transpose(x, 0, 1)[2] = 0; }), tensor({{1, 2, 0}, {4, 5, 0}})));
}

TEST_CASE(
    "a picked copy is its own once it has a name, and a write that would be lost is refused") {
  const Tensor table = zeros({3, 2});
  const Tensor ids = integers({2, 0});
  Tensor h = table[ids];
  h += 1;
  h[0] = 5;
  CHECK(same(h, tensor({{5, 5}, {1, 1}})));
  const auto changed = [](Tensor x) { return x[0] = 3, x *= 2; };
  CHECK(same(changed(table[ids]), tensor({{6, 6}, {0, 0}})));

  CHECK(refuses<ValueError>([&] { table[ids][0] = 1; }, {"lost", site("writes_test.cpp")}));
  CHECK(refuses<ValueError>([&] { table[ids][ids / 2 > 0] += 1; }, {"lost"}));
  CHECK(refuses<ValueError>([&] { select(table[ids], 0, 0).assign(1); }, {"lost"}));
  CHECK(refuses<ValueError>([&] { index_assign(table[ids], 0, integers({0}), 1); }, {"lost"}));
  CHECK(refuses<ValueError>([&] { table + 1 = 2; }, {"lost"}));
  CHECK(same(table, zeros({3, 2})));
}

TEST_CASE("all handles and views take up a write, and what came before keeps its gradient") {
  const Tensor x = ones({2}).set_requires_grad(), w = full({}, 2).set_requires_grad();
  const Tensor h = (x + 1).set_name("h");
  const Tensor view = reshape(h, {2, 1});
  const Tensor before = sum(h * h);
  Tensor other = h;
  other[0] = 3 * w;
  CHECK(same(view, tensor({{6}, {2}})));
  CHECK(h.name() == "h");
  (sum(view) + before).backward();
  CHECK(same(x.grad(), tensor({4, 5})));
  CHECK(w.grad().item<float>() == 3);
}

TEST_CASE("no write with recording on spoils a saved value, and one off the tape is caught") {
  using Write = std::function<void(Tensor)>;
  const Write write = GENERATE(
      as<Write>(), [](Tensor h) { h[0] = 0; }, [](Tensor h) { h *= h; },
      [](Tensor h) { h.detach() += 1; },
      [](Tensor h) { index_assign(h, 0, tensor({0}, DType::i64), 0); },
      [](Tensor h) { h.mutable_data<float>()[0] = 0; },
      [](Tensor h) { as_mutable_eigen<float>(h).setZero(); });
  const Tensor w = ones({2}).set_requires_grad();
  const Tensor data = tensor({2, 3});
  const Tensor y = sum(w * data);
  for (int i = 0; i < 12; ++i) write(data);
  CHECK(same(grad(y, {w})[0], tensor({2, 3})));

  const Tensor stale = sum(w * data);
  {
    const NoGrad off;
    write(data);
  }
  CHECK(refuses<TapeError>([&] { stale.backward(); }, {"Mul", "written to since"}));
}

TEST_CASE("a residual step works in place, also after detach(), and frees its memory") {
  nn::Linear layer(2, 2);
  const Tensor start = randn({3, 2});
  Tensor plain = start;
  for (int i = 0; i < 3; ++i) plain = plain + tanh(layer(plain));
  const Tensor expected = grad(sum(plain * plain), {layer.weight})[0];

  const int64_t before = live_bytes();
  {
    Tensor h = (start * variable({}, DType::f32)).detach();
    h.assign(start);
    for (int i = 0; i < 3; ++i) h += tanh(layer(h));
    h *= h;
    CHECK(near(grad(sum(h), {layer.weight}, {.retain_graph = true})[0], expected));
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("what writes overwrite is kept no longer than a saved value needs it") {
  const Tensor w = variable({100}), state = zeros({100}, DType::f64);
  Tensor y;
  const auto live_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      y = w * state;
      state[Slice{1}] = i;
    }
    return live_bytes();
  };
  const int64_t early = live_after(5);
  CHECK(live_after(200) == early);
}

TEST_CASE("a write off the tape leaves the gradient alone") {
  const Tensor x = ones({2}).set_requires_grad();
  const Tensor early = reshape(x, {2, 1});
  early[0] = 5;
  const Tensor h = early * 2;
  h.detach()[0] = 0;
  {
    const NoGrad no_grad;
    h[1] = 0;
  }
  sum(h + early).backward();
  CHECK(x.is_leaf());
  CHECK(same(x.grad(), full({2}, 3)));
}

TEST_CASE("a write into a detached slice is recorded on that slice") {
  const Tensor w = variable({3});
  const Tensor whole = zeros({4, 7}, DType::f64);
  const Tensor part = transpose(whole[{Slice{1}, Slice{{}, {}, 2}}], 0, 1).detach();
  part[1] = w;
  part[{Slice{1}, 2}] += w * w;
  const Tensor seed = randn({4, 3}, DType::f64);
  CHECK(near(grad(part, {w}, {.seed = seed})[0], seed[1] + 2 * w * seed[{Slice{1}, 2}], 1e-12));
  CHECK_FALSE(whole.requires_grad());
}

TEST_CASE("what cannot be recorded is refused with its line, and nothing is written") {
  Tensor leaf = ones({2}).set_requires_grad();
  nn::BatchNorm1d norm(2);
  Tensor result = leaf * 1;
  const std::string here = site("writes_test.cpp:");
  CHECK(refuses<TapeError>([&] { leaf += 1; }, {here, "leaf", "NoGrad"}));
  CHECK(refuses<TapeError>([&] { leaf[0] *= 2; }, {here, "leaf"}));
  CHECK(refuses<TapeError>([&] { leaf[leaf > 0] += 2; }, {here, "leaf"}));
  const std::vector<std::string> cures = {here, "detach", "NoGrad", "functional_call"};
  CHECK(refuses<TapeError>([&] { leaf[0] = 2 * result[1]; }, cures));
  CHECK(refuses<TapeError>([&] { norm.running_var += result; }, cures));
  CHECK(refuses<TapeError>([&] { norm.state_dict()["weight"].assign(2 * result); }, cures));
  CHECK(refuses<TapeError>(
      [&] { norm.load_state_dict({{"weight", 2 * result}}, {.strict = false}); }, cures));
  CHECK(refuses<TapeError>([&] { result.mutable_data<float>()[0] = 3; }, {here, "NoGrad"}));
  CHECK(refuses<ShapeError>([&] { result += ones({3, 2}); }, {here, "x = x + y"}));
  const auto writes_outside = [&](const Inputs& in) { return result += in[0]; };
  CHECK(refuses<TapeError>([&] { recompute(writes_outside, {leaf}); }, {here, "recompute"}));
  for (const Tensor& x : {leaf, result, norm.weight, norm.running_var}) CHECK(same(x, ones({2})));
}

TEST_CASE("only a total of rank 0 widens, with recording on and off") {
  const GradMode mode(GENERATE(true, false));
  const Tensor term = full({}, 1e-12, DType::f64).set_requires_grad();
  Tensor total = ones({});
  const Tensor other = total;
  total += term;
  CHECK(other.item<double>() == 1 + 1e-12);
  if (is_grad_enabled()) CHECK(grad(total, {term})[0].item<double>() == 1);

  Tensor list = ones({1});
  list += term;
  list[0] += term;
  CHECK(list.dtype() == DType::f32);
}

TEST_CASE("a ragged tensor takes writes, and keeps its LoD") {
  const Tensor x = ragged_variable({{2, 0, 3}}, {2});
  const Tensor w = variable({2});
  const auto f = [](const Inputs& in) {
    Tensor h = sin(in[0]);
    to_sequences(h)[2] *= in[1];
    h += h * h;
    h[{ellipsis, 0}] = h[{ellipsis, 1}];
    CHECK(h.lod() == in[0].lod());
    return sequence_pool(h, Pool::sum);
  };
  CHECK(gradcheck(f, {x, w}, {.order = 2}));
  CHECK(refuses<LodError>([&] { sin(x) += ragged_variable({{5}}, {2}); }));
}

TEST_CASE("writes before and after a transform do not spoil it") {
  const auto f = [](const Inputs& in) {
    Tensor h = sin(in[0]);
    const Tensor scale = full({3}, 2, DType::f64), w = in[1];
    h += recompute([scale, w](const Inputs& own) { return tanh(own[0] * scale) * w; }, {h});
    scale[0] = 7;
    Tensor y = vmap([&](const Tensor& row) { return sin(row * row * w); })(h);
    y[0] *= h[1];
    h[1] = 0;
    Tensor same_again = vmap([](const Tensor& row) { return row; })(h);
    same_again += y;
    return same_again * h;
  };
  CHECK(gradcheck(f, {variable({2, 3}), variable({3})}, {.order = 2}));
}

TEST_CASE("a user's Operator that returns its input keeps its own gradient through a write") {
  struct Reversal : Operator {
    std::string_view name() const override { return "Reversal"; }
    Tensor forward(Inputs in) override { return in[0]; }
    Gradients backward(const Tensor& grad) override { return {-grad}; }
  };
  const Tensor x = variable({2});
  Tensor y = record<Reversal>({x});
  y[0] += 1;
  CHECK(same(grad(sum(y), {x})[0], full({2}, -1, DType::f64)));
}

TEST_CASE("the tools show a write as a step, with the values of its time") {
  const DebugMode debug;
  const Tensor w = variable({2});
  const Tensor u = ones({2, 2}, DType::f64);
  u[1] = log(u[0] + 1) * w;
  const Tensor y = sum(u * u);
  u[0] = -5;
  Stepper stepper(y, {.retain_graph = true});
  const Step step = stepper.run_to_op("Write");
  CHECK(contains(step.where, site("writes_test.cpp")));
  CHECK(near(step.grad_inputs[1], 2 * std::log(2.0) * w, 1e-12));
  CHECK(gradcheck(step));
  CHECK(contains(to_html(y), "\"op\":\"Write\""));
}

TEST_CASE("a trajectory costs in step with its length") {
  using Fill = std::function<void(const Tensor&, int64_t, const Tensor&)>;
  const Fill fill = GENERATE(
      as<Fill>(), [](const Tensor& u, int64_t t, const Tensor& w) { u[t + 1] = sin(u[t]) * w; },
      [](const Tensor& u, int64_t t, const Tensor& w) {
        u[{Slice{t + 1, t + 2}, Slice{1}}] += sin(u[{Slice{t, t + 1}, Slice{1}}] + w[0]);
        u[t] *= w;
      },
      [](const Tensor& u, int64_t t, const Tensor& w) {
        const Tensor turned = transpose(u, 0, 1);
        turned[{Slice{}, t + 1}] = sin(transpose(u, 0, 1)[{Slice{}, t}] + w);
      },
      [](const Tensor& u, int64_t t, const Tensor& w) {
        const Tensor at = full({1}, t, DType::i64);
        u[at + 1] += sin(u[at] + w);
      });
  const auto cost_of = [&](int64_t steps) {
    const auto loss = [&](const Tensor& w) {
      const Tensor u = ones({steps + 1, 64}, DType::f64);
      for (int64_t t = 0; t < steps; ++t) fill(u, t, w);
      return sum(u * u);
    };
    const Tensor w = variable({64});
    return bytes_made_by([&] {
      loss(w).backward();
      sum(grad(loss(w), {w}, {.create_graph = true})[0]).backward();
      sum(vmap(loss)(stack({w, w}))).backward();
    });
  };
  CHECK(cost_of(200) < 2.1 * cost_of(100));
}

TEST_CASE("a long chain of writes is freed without recursion") {
  const Tensor w = variable({2});
  const int64_t before = live_bytes();
  {
    const Tensor u = ones({2}, DType::f64);
    const Tensor y = sum(u * w);
    for (int i = 0; i < 100'000; ++i) u[0] = i;
    CHECK(same(grad(y, {w}, {.retain_graph = true})[0], ones({2}, DType::f64)));
  }
  CHECK(live_bytes() <= before + 1024);
}
