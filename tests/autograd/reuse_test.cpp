// A backward pass that nobody watches works in place. That must never show.
#include "support/testing.h"

namespace {

// Shared weights, slices, fan-out, and products with and without broadcasting.
Tensor tangled(const Inputs& in) {
  const Tensor& x = in[0];
  const Tensor projected = tanh(x * in[2]);
  Tensor state = select(projected, 0, 0);
  for (int64_t t = 1; t < x.size(0); ++t) {
    const Tensor gate = sigmoid(linear(state, in[1]) + select(projected, 0, t));
    state = relu(matmul(gate * state, in[1])) * gate + gelu(state * state);
    state = state * softmax(slice(select(x, 0, t), 1, 0, 1), 0);
  }
  // One tensor as both inputs, and a gradient that is summed in another layout before it is
  // reduced.
  const Tensor twice = (matmul(in[1], in[1]) + in[1] * in[2]) * in[2];
  const Tensor shifted = state + in[2];
  const Tensor turned = transpose(shifted, 0, 1) * contiguous(transpose(state, 0, 1));
  const Tensor rest =
      sum(twice * twice) + sum(exp(shifted)) + sum(sin(turned) * transpose(shifted, 0, 1));
  return sum(log_softmax(state, 1) * sum(slice(projected, 0, 1, 3), 0)) + rest;
}

int64_t bytes_made_by(const std::string& name, const Tensor& y) {
  const Profiler profiler;
  y.backward();
  for (const OpProfile& op : profiler.ops()) {
    if (op.name == name) return op.backward.bytes;
  }
  return -1;
}

}  // namespace

TEST_CASE("a pass gives the same bits whether it is watched or not") {
  for (const int64_t rows : {3, 300}) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      const Inputs in = {variable({4, rows, 16}, dtype),
                         (randn({16, 16}, dtype) / 8).set_requires_grad(), variable({16}, dtype)};
      on_every_instruction_set([&] {
        const std::vector<Tensor> plain = grad(tangled(in), in);
        const std::vector<Tensor> composed = grad(tangled(in), in, {.create_graph = true});
        const DebugMode watching;
        const std::vector<Tensor> watched = grad(tangled(in), in);
        for (size_t i = 0; i < in.size(); ++i) {
          CHECK(same(plain[i], watched[i]));
          CHECK(near(plain[i], composed[i]));
        }
      });
    }
  }
}

TEST_CASE("a pass overwrites no gradient that somebody holds") {
  const Tensor x = variable({5});
  const Tensor w = variable({5});
  const Tensor inner = tanh(x);
  const Tensor retained = relu(inner * w).retain_grad();
  const Tensor hooked = sigmoid(retained);
  const Tensor y = tanh(hooked);
  Tensor kept;
  hooked.register_hook([&](const Tensor& gradient) { kept = gradient; });

  const Tensor seed = randn_like(y);
  const Tensor copy = clone(seed);
  y.backward({.seed = seed, .retain_graph = true});
  CHECK(same(seed, copy));
  CHECK(near(kept, seed * (1 - y * y)));
  CHECK(near(retained.grad(), kept * hooked * (1 - hooked)));
  // A result that is asked for keeps its gradient too, while the pass goes on from it.
  const std::vector<Tensor> grads = grad(y, {inner, x}, {.seed = seed});
  CHECK(near(grads[1], grads[0] * (1 - inner * inner)));
  CHECK(near(grads[1], x.grad()));
}

TEST_CASE("a gradient that two inputs share is not overwritten by the first") {
  const Tensor a = variable({6});
  const Tensor b = variable({6});
  const Tensor seed = randn_like(a);
  const std::vector<Tensor> grads = grad(-(tanh(a) + a * b), {a, b}, {.seed = seed});
  CHECK(near(grads[0], -seed * (1 - square(tanh(a)) + b)));
  CHECK(near(grads[1], -seed * a));
}

TEST_CASE("the gradients of many slices are written into one buffer") {
  const Tensor x = variable({50, 100}, DType::f32);
  Tensor total = zeros({100});
  for (int64_t t = 0; t < 50; ++t) total = total + select(x, 0, t) * t;
  const int64_t bytes = bytes_made_by("Select", sum(total));
  CHECK((bytes >= 4 * x.numel() && bytes < 8 * x.numel()));
  CHECK(same(x.grad(), cast(expand(reshape(arange(50), {50, 1}), {50, 100}), DType::f32)));
}

TEST_CASE("an activation's backward takes no new memory") {
  const Tensor x = variable({1000});
  CHECK(bytes_made_by("Tanh", sum(tanh(tanh(x)) * x)) == 0);
}
