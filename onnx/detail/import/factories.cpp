// Constants, ramps and random numbers.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

Action constant(Binding& node) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (!node.constant.defined()) node.constant = node.tensor(name);
  }
  if (!node.constant.defined() && node.troubles().empty()) node.refuse("without a value");
  return {};
}

Action constant_of_shape(Binding& node) {
  node.mark(Use::setting, {0});
  node.as_input(1, "value");
  return [](const Arguments& in) {
    return broadcast_to(in.has(1) ? reshape(in[1], {}) : zeros({}), in.integers(0));
  };
}

Action range(Binding& node) {
  node.mark(Use::setting, {0, 1, 2});
  node.pass_over("stash_type");  // arange() never counts in 16 bits
  return [](const Arguments& in) {
    const Scalar start = in.number(0), limit = in.number(1), step = in.number(2);
    const bool is_empty = (limit.to<double>() - start.to<double>()) * step.to<double>() < 0;
    return arange(start, is_empty ? start : limit, step, in.mode().dtype_for(in.dtype(0)));
  };
}

Action eye_like(Binding& node) {
  node.mark(Use::form, {0});
  return [k = node.integer("k", 0), dtype = node.dtype("dtype")](const Arguments& in) {
    const Tensor x = in[0];
    require_rank("the input", x, 2, 2);
    const Tensor columns = along(arange(x.size(0)) + k, 0, x);
    return cast(equal(columns, arange(x.size(1))), dtype.value_or(x.dtype()));
  };
}

// offset + scale * draw(), in the shape of an attribute or of the input.
Action drawing(Binding& node, Tensor (*draw)(const Shape&, DType), double offset, double scale) {
  node.draws = true;
  node.mark(Use::form, {0});
  const bool is_like = node.has_input(0);
  if (!is_like) node.require("shape");
  const Integers shape = is_like ? Integers() : node.integers("shape", 0);
  return [=, dtype = node.dtype("dtype")](const Arguments& in) {
    const DType own = in.mode().dtype_for(dtype.value_or(is_like ? in.dtype(0) : DType::f32));
    return offset + scale * draw(is_like ? in[0].shape() : Shape(shape), own);
  };
}

Action random_normal(Binding& node) {
  return drawing(node, randn, node.real("mean", 0), node.real("scale", 1));
}

Action random_uniform(Binding& node) {
  const double low = node.real("low", 0);
  return drawing(node, rand, low, node.real("high", 1) - low);
}

Action bernoulli_rule(Binding& node) {
  node.draws = true;
  return [dtype = node.dtype("dtype")](const Arguments& in) {
    return cast(rand_like(in[0]) < in[0], dtype.value_or(in.dtype(0)));
  };
}

}  // namespace

Entries factory_entries() {
  return {
      {"Bernoulli", {1}, bernoulli_rule, "`seed`"},
      {"Constant", {0}, constant, "strings and sparse tensors"},
      {"ConstantOfShape", {1}, constant_of_shape},
      {"EyeLike", {1}, eye_like},
      {"RandomNormal", {0}, random_normal, "`seed`"},
      {"RandomNormalLike", {1}, random_normal, "`seed`"},
      {"RandomUniform", {0}, random_uniform, "`seed`"},
      {"RandomUniformLike", {1}, random_uniform, "`seed`"},
      {"Range", {3}, range},
  };
}

}  // namespace spool::detail::onnx::importing
