// Five ways in which frameworks stretch a tensor, each forward and backward on small numbers.
#include <spool/train.h>

#include <fmt/ranges.h>

using namespace spool;

namespace {

Tensor leaf(const NestedList& values, const std::string& name) {
  return tensor(values).set_requires_grad().set_name(name);
}

void show(std::string_view label, const Tensor& value) {
  std::string text = to_string(value.detach());
  for (size_t at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1))
    text.insert(at + 1, 12, ' ');
  fmt::print("    {:<5} = {}\n", label, text);
}

// The gradient of y is 1, 2, 3, ..., so that the sums are easy to follow.
void walk_through(std::string_view call, const Inputs& inputs, const Tensor& y) {
  fmt::print("\n  y = {}\n", call);
  for (const Tensor& input : inputs) show(input.name(), input);
  show("y", y);
  const Tensor seed = reshape(arange(1, y.numel() + 1, 1, DType::f32), y.shape());
  show("dy", seed);
  const std::vector<Tensor> grads = grad(y, inputs, {.seed = seed});
  for (size_t i = 0; i < inputs.size(); ++i) show("d" + inputs[i].name(), grads[i]);
}

void refusal(std::string_view call, const std::function<Tensor()>& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    fmt::print("\n  {} is refused:\n{}\n", call, error.what());
  }
}

void singa() {
  fmt::print("1. Apache SINGA's Expand: backward sums over the stretched axes\n");
  const Tensor x = leaf({{1}, {2}}, "x");
  walk_through("expand(x, {2, 3})", {x}, expand(x, {2, 3}));
  walk_through("expand(x, {4, 1}, ExpandMode::tile)", {x}, expand(x, {4, 1}, ExpandMode::tile));
  refusal("expand(x, {4, 1})", [&] { return expand(x, {4, 1}); });
}

void libnd4j() {
  fmt::print("\n2. libnd4j's expand_dims: a view, with the axis as a number or a tensor\n");
  const Tensor x = leaf({1, 2, 3}, "x");
  walk_through("expand_dims(x, -1)", {x}, expand_dims(x, -1));
  walk_through("expand_dims(x, tensor({0}, DType::i64))", {x},
               expand_dims(x, tensor({0}, DType::i64)));
  refusal("expand_dims(x, -3)", [&] { return expand_dims(x, -3); });
}

void paddle() {
  fmt::print("\n3. PaddlePaddle's SequenceExpand: each row stretches by its own count\n");
  const Tensor x = leaf({10, 20, 30}, "x");
  const Lod lod = Lod::from_lengths({{2, 0, 3}});
  walk_through("sequence_expand(x, Lod::from_lengths({{2, 0, 3}}))", {x}, sequence_expand(x, lod));

  const Tensor words =
      with_lod(tensor({10, 20, 30}), Lod::from_lengths({{2, 1}})).set_requires_grad().set_name("x");
  const Tensor counts = with_lod(zeros({5}), Lod::from_lengths({{2, 3}}));
  walk_through("sequence_repeat(x, a tensor with sequences of lengths 2 and 3)", {words},
               sequence_repeat(words, counts));
}

void tensorflow() {
  fmt::print("\n4. TensorFlow's BCast: merged shapes to loop over, and axes to reduce\n");
  const Tensor a = leaf({{{1, 2}}, {{3, 4}}}, "a");
  const Tensor b = leaf({10, 100}, "b");
  const BroadcastPlan plan(a.shape(), b.shape());
  fmt::print("\n  BroadcastPlan({}, {})\n", a.shape(), b.shape());
  fmt::print("    output_shape {}, merged to {}\n", plan.output_shape, plan.result_shape);
  fmt::print("    x_reshape {}, x_bcast {}, grad_x_reduce_axes {}\n", plan.x_reshape, plan.x_bcast,
             plan.grad_x_reduce_axes);
  fmt::print("    y_reshape {}, y_bcast {}, grad_y_reduce_axes {}\n", plan.y_reshape, plan.y_bcast,
             plan.grad_y_reduce_axes);
  walk_through("a * b", {a, b}, a * b);
}

void caffe2() {
  fmt::print("\n5. Caffe2's helpers, and its broadcast along a named axis\n");
  const Tensor a = leaf({{1, 2, 3}, {4, 5, 6}}, "a");
  const Tensor b = leaf({10, 20}, "b");
  const Shape aligned = align_axis(b, a, 0).shape();
  const auto [pre, n, post] = axis_broadcast_sizes(a.shape(), b.shape(), 0);
  fmt::print("\n  axis_broadcast_sizes({}, {}, 0): pre {}, n {}, post {}\n", a.shape(), b.shape(),
             pre, n, post);
  fmt::print("  broadcast_backward_axes({}, {}): b sums over {}\n", a.shape(), aligned,
             broadcast_backward_axes(a.shape(), aligned).b);
  walk_through("a + align_axis(b, a, 0)", {a, b}, a + align_axis(b, a, 0));
  refusal("a + b", [&] { return a + b; });
}

}  // namespace

int main(int argc, char** argv) try {
  CommandLine("Prints five systems of broadcasting, forward and backward.").parse(argc, argv);
  singa();
  libnd4j();
  paddle();
  tensorflow();
  caffe2();
} catch (const std::exception& error) {
  return report_error(error);
}
