// Writes in place, which are not recorded, and so must not change a gradient in silence.
#include <spool/ops/eigen.h>

#include "support/testing.h"

namespace {

auto count_warnings(FunctionRef<void()> call) {
  return std::ranges::count(warnings_of(call), '\n');
}

}  // namespace

TEST_CASE("a gradient does not go through a result that was overwritten") {
  using Write = std::function<void(Tensor)>;
  const Write write = GENERATE(
      as<Write>(), [](Tensor h) { select(h, 0, 0).assign(0); },
      [](Tensor h) { h.assign(zeros({2})); },
      [](Tensor h) { index_assign(h, 0, tensor({0}, DType::i64), 0); },
      [](Tensor h) { h.mutable_data<float>()[0] = 0; },
      [](Tensor h) { as_mutable_eigen<float>(h).setZero(); },
      [](Tensor h) { nn::init::constant(reshape(h, {1, 2}), 0); });
  const Tensor x = ones({2}).set_requires_grad();
  const Tensor h = x + 1;
  const Tensor view = reshape(h, {2, 1});
  const Tensor before = sum(h);
  write(h);

  for (const Tensor& y : {sum(h), sum(view), sum(transpose(view, 0, 1))})
    CHECK(refuses<TapeError>([&] { y.backward(); }, {"written to in place", "NoGrad"}));
  CHECK(refuses<TapeError>([&] { h.backward({.seed = ones({2})}); }, {"Add"}));
  CHECK_FALSE(x.grad().defined());

  // What stays right stays allowed.
  CHECK(same(grad(3 * sum(h), {h})[0], full({2}, 3)));
  before.backward();
  CHECK(same(x.grad(), ones({2})));
}

TEST_CASE("a write under NoGrad, through detach() or into a view of a leaf is allowed") {
  const Tensor x = ones({2}).set_requires_grad();
  const Tensor early = reshape(x, {2, 1});
  select(early, 0, 0).assign(5);
  const Tensor h = early * 2;
  select(h.detach(), 0, 0).assign(0);
  {
    const NoGrad no_grad;
    select(h, 0, 1).assign(0);
  }
  sum(h + early).backward();
  CHECK(same(x.grad(), full({2}, 3)));
}

TEST_CASE("assigning values that require a gradient warns, once for each place") {
  const Tensor w = ones({1}).set_requires_grad();
  const Tensor out = zeros({2});
  const int line = __LINE__ + 2;
  const std::string text = warnings_of([&] {
    for (int i = 0; i < 3; ++i) slice(out, 0, 0, 1).assign(3 * w);
  });
  CHECK(std::ranges::count(text, '\n') == 1);
  for (const std::string& part :
       {site(fmt::format("writes_test.cpp:{}", line)), std::string("detach"), std::string("put")})
    CHECK(contains(text, part));
  CHECK(same(out, tensor({3, 0})));
  CHECK(count_warnings([&] { slice(out, 0, 1, 2).assign(w); }) == 1);
  CHECK(count_warnings([&] { slice(out, 0, 1, 2).assign(w.detach()); }) == 0);

  set_warnings(false);
  CHECK(count_warnings([&] { slice(out, 0, 1, 2).assign(w); }) == 0);
  set_warnings(true);
}

TEST_CASE("a recorded += warns where it leaves another handle behind") {
  nn::Linear online(2, 2);
  nn::Linear target(2, 2);
  target.freeze();
  const Tensor& p = online.weight;
  CHECK(contains(warnings_of([&] {
                   Tensor q = target.weight;
                   q += 0.1 * (p - q);
                 }),
                 "NoGrad"));
  CHECK(count_warnings([&] {
          TensorMap state = target.state_dict();
          state["weight"] -= 0.1 * (state["weight"] - p);
        }) == 1);
  CHECK(count_warnings([&] {
          const Tensor input = online(ones({2}));
          Tensor x = input;
          x += tanh(x);
          sum(x * input).backward();
        }) == 1);
  CHECK(count_warnings([&] {
          const std::vector<Tensor> kept = {ones({2, 2})};
          Tensor x = kept[0];
          x *= p;
        }) == 1);
}

TEST_CASE("a recorded += does not warn of the tape's handles, or of its own arguments") {
  nn::Linear layer(2, 2);
  const auto by_value = [&](Tensor x) { return layer(x); };
  const auto train = [&] {
    Tensor h = randn({3, 2});
    h += layer(h);
    h += by_value(h);
    h *= h;
    h += recompute([&](const Inputs& in) { return layer(in[0]) * in[0]; }, {h});
    h += sum(stack({h, h}), 0);
    Tensor loss = zeros({});
    for (int i = 0; i < 3; ++i) loss += sum(layer(h));
    to_html(loss);
    loss.backward({.create_graph = true});
    layer.zero_grad();
  };
  CHECK(warnings_of(train).empty());
  const DebugMode debug;
  CHECK(warnings_of(train).empty());
}
