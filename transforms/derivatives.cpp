#include <spool/autograd/detail/schedule.h>
#include <spool/autograd/observer.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/shapes/joins.h>
#include <spool/transforms/derivatives.h>
#include <spool/transforms/vmap.h>

namespace spool {
namespace {

// So many that their gradients along the whole tape stay within some millions of elements.
int64_t rows_at_once(const Tensor& y) {
  int64_t elements = y.numel() + 1;
  if (const detail::Edge root = detail::edge_to(y)) {
    const detail::Schedule schedule(root, nullptr);
    for (const auto& vertex : schedule.vertices()) elements += shape_of(*vertex.edge).numel();
  }
  return std::max<int64_t>((int64_t{1} << 22) / elements, 1);
}

// A function, recorded on inputs that have a place on the tape of their own.
class Evaluation {
 public:
  Evaluation(std::string_view op, const Function& f, const Inputs& inputs,
             DerivativeOptions options)
      : op_(op), create_graph_(options.create_graph) {
    if (inputs.empty()) throw ValueError("{}: the list of inputs is empty", op);
    for (const Tensor& input : inputs) {
      detail::require_floating(op, input);
      const bool connected = create_graph_ && input.requires_grad();
      at_.push_back(connected ? reshape(input, input.shape()) : input.detach().set_requires_grad());
    }
    y_ = f(at_);
    detail::require_floating(op, y_);
  }

  const Inputs& inputs() const { return at_; }
  const Tensor& y() const { return y_; }
  Tensor value() const { return create_graph_ ? y_ : y_.detach(); }

  /// The gradients of `of` by `by`: zeros where it does not depend on them.
  std::vector<Tensor> pull(const Tensor& of, const Tensor& seed, const Inputs& by,
                           bool recorded = false) const {
    if (of.requires_grad()) {
      return grad(of, by,
                  {.seed = cast(seed, of.dtype()),
                   .create_graph = recorded || create_graph_,
                   .retain_graph = true});
    }
    std::vector<Tensor> none;
    for (const Tensor& input : by) none.push_back(zeros_like(input));
    return none;
  }

  /// The gradients of a function with one element, on the tape.
  std::vector<Tensor> slopes() const {
    if (y_.numel() != 1)
      throw ShapeError("{}: the function gives {}, not one element", op_, y_.shape());
    return pull(y_, ones_like(y_), at_, true);
  }

  /// The sum of the products of `gradients` and `vectors`, each of which has its input's shape.
  Tensor inner_product(const std::vector<Tensor>& gradients, const Inputs& vectors) const {
    if (vectors.size() != at_.size())
      throw ValueError("{}: there are {} vectors for {} inputs", op_, vectors.size(), at_.size());
    Tensor total = detail::to_tensor(0, DType::f32);
    for (size_t i = 0; i < at_.size(); ++i) {
      if (vectors[i].shape() != at_[i].shape()) {
        throw ShapeError("{}: vector {} is {}, but its input is {}", op_, i, vectors[i].shape(),
                         at_[i].shape());
      }
      total = total + sum(gradients[i] * vectors[i]);
    }
    return total;
  }

  /// The Jacobians of `of`, with one batched backward pass for many rows.
  std::vector<Tensor> jacobians(const Tensor& of) const {
    const UseDevice here(of.device());
    const auto row_for = [&](const Inputs& seed) { return Inputs(pull(of, seed[0], at_)); };
    // A tool should see each pass, and a segment of recompute() has to do the same when none does.
    const bool batches = !(detail::values_are_watched() || detail::Replaying::active());
    const int64_t count = of.numel();
    const int64_t at_once = rows_at_once(of);
    const Tensor index = reshape(arange(count), of.shape());
    std::vector<Inputs> rows(at_.size());
    for (int64_t first = 0; first < count; first += at_once) {
      const Tensor elements = arange(first, std::min(first + at_once, count));
      const Shape column = detail::pad_to_rank({}, of.rank()).with_axis(0, elements.numel());
      const Tensor seeds = cast(equal(reshape(elements, column), index), of.dtype());
      const Inputs some = detail::map_or_loop(row_for, {seeds}, batches && elements.numel() > 1);
      for (size_t i = 0; i < at_.size(); ++i) rows[i].push_back(some[i]);
    }
    std::vector<Tensor> result;
    for (size_t i = 0; i < at_.size(); ++i) {
      Shape shape = of.shape();
      for (const int64_t size : at_[i].shape()) shape.push_back(size);
      result.push_back(rows[i].empty() ? Tensor(Array(shape, at_[i].dtype(), at_[i].device()))
                                       : reshape(concat(rows[i]), shape));
    }
    return result;
  }

 private:
  EnableGrad recording_;
  std::string_view op_;
  bool create_graph_;
  Inputs at_;
  Tensor y_;
};

}  // namespace

ValueAndGradients vjp(const Function& f, const Inputs& inputs, const Tensor& vector,
                      DerivativeOptions options) {
  const Evaluation at("vjp", f, inputs, options);
  if (vector.shape() != at.y().shape()) {
    throw ShapeError("vjp: the vector is {}, but the function gives {}", vector.shape(),
                     at.y().shape());
  }
  return {at.value(), at.pull(at.y(), vector, at.inputs())};
}

// The vjp is linear in its vector, so its own gradient by that vector is the Jacobian's product.
ValueAndTangent jvp(const Function& f, const Inputs& inputs, const Inputs& tangents,
                    DerivativeOptions options) {
  const Evaluation at("jvp", f, inputs, options);
  const Tensor vector = zeros_like(at.y()).set_requires_grad();
  const Tensor product = at.inner_product(at.pull(at.y(), vector, at.inputs(), true), tangents);
  return {at.value(), at.pull(product, detail::to_tensor(1, DType::f32), {vector})[0]};
}

ValueAndGradients hvp(const Function& f, const Inputs& inputs, const Inputs& vectors,
                      DerivativeOptions options) {
  const Evaluation at("hvp", f, inputs, options);
  return {at.value(), at.pull(at.inner_product(at.slopes(), vectors),
                              detail::to_tensor(1, DType::f32), at.inputs())};
}

std::vector<Tensor> jacobian(const Function& f, const Inputs& inputs, DerivativeOptions options) {
  const Evaluation at("jacobian", f, inputs, options);
  return at.jacobians(at.y());
}

std::vector<std::vector<Tensor>> hessian(const Function& f, const Inputs& inputs,
                                         DerivativeOptions options) {
  const Evaluation at("hessian", f, inputs, options);
  std::vector<std::vector<Tensor>> blocks;
  for (const Tensor& slope : at.slopes()) blocks.push_back(at.jacobians(slope));
  return blocks;
}

}  // namespace spool
