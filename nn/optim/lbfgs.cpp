#include <spool/autograd/guards.h>
#include <spool/autograd/observer.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/optim/detail/line_search.h>
#include <spool/nn/optim/lbfgs.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/unary.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/joins.h>
#include <spool/ops/shapes/views.h>

#include <cmath>

namespace spool::optim {
namespace {

double inner_product(const Tensor& a, const Tensor& b) { return matmul(a, b).item<double>(); }

double largest_magnitude(const Tensor& x) { return max(abs(x)).item<double>(); }

// A copy of all the elements, in one vector.
Tensor end_to_end(const std::vector<Tensor>& tensors) {
  Inputs pieces;
  for (const Tensor& tensor : tensors) pieces.push_back(flatten(Tensor(tensor.array())));
  return pieces.size() == 1 ? clone(pieces[0]) : concat(pieces);
}

Tensor joined_grads(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> grads;
  bool reached = false;
  for (const Tensor& parameter : parameters) {
    const Tensor grad = parameter.grad();
    reached = reached || grad.defined();
    grads.push_back(grad.defined() ? grad : zeros_like(parameter));
  }
  if (!reached)
    throw TapeError("LBFGS: the closure gave no parameter a gradient. It must call backward().");
  return end_to_end(grads);
}

void move_to(std::vector<Tensor>& parameters, const Tensor& position) {
  int64_t start = 0;
  for (Tensor& parameter : parameters) {
    const int64_t stop = start + parameter.numel();
    parameter.assign(reshape(slice(position, 0, start, stop), parameter.shape()));
    start = stop;
  }
}

int64_t joined_size(const std::vector<Tensor>& tensors) {
  int64_t size = 0;
  for (const Tensor& tensor : tensors) size += tensor.numel();
  return size;
}

double value_of_loss(const Tensor& loss) {
  if (!loss.defined() || loss.numel() != 1)
    throw ShapeError("LBFGS: the closure must return the loss, a tensor of one element");
  return loss.item<double>();
}

std::string history_key(size_t index, std::string_view name) {
  return fmt::format("history.{}.{}", index, name);
}

}  // namespace

void LBFGS::History::observe(const Tensor& grad, size_t limit) {
  if (!last_move.defined()) return;
  const Tensor change = grad - last_grad;
  const double curvature = inner_product(change, last_move);
  if (!(curvature > 1e-10)) return;  // the estimate has to stay positive definite
  entries.push_back({last_move, change, curvature});
  while (entries.size() > limit) entries.erase(entries.begin());
}

// The two-loop recursion.
Tensor LBFGS::History::direction(const Tensor& grad) const {
  Tensor result = -grad;
  if (entries.empty()) return result;
  std::vector<double> shares(entries.size());
  for (size_t i = entries.size(); i-- > 0;) {
    shares[i] = inner_product(entries[i].move, result) / entries[i].curvature;
    result -= shares[i] * entries[i].grad_change;
  }
  const Entry& latest = entries.back();
  result *= latest.curvature / inner_product(latest.grad_change, latest.grad_change);
  for (size_t i = 0; i < entries.size(); ++i) {
    const auto& [move, grad_change, curvature] = entries[i];
    result += (shares[i] - inner_product(grad_change, result) / curvature) * move;
  }
  return result;
}

LBFGS::LBFGS(std::vector<Tensor> parameters, LBFGSOptions options)
    : Optimizer("LBFGS"), options_(options) {
  detail::check_count("LBFGS", "max_iter", options.max_iter, 1);
  detail::check_count("LBFGS", "max_eval", options.max_eval.value_or(1), 1);
  detail::check_count("LBFGS", "history_size", options.history_size, 1);
  detail::check_option("LBFGS", "tolerance_grad", options.tolerance_grad);
  detail::check_option("LBFGS", "tolerance_change", options.tolerance_change);
  add_parameters(std::move(parameters), options.lr, {});
  if (!options.max_eval) options_.max_eval = std::min(options.max_iter, int64_t{1} << 60) * 5 / 4;
}

// Freezing or unfreezing a parameter changes the space, so the history starts afresh.
LBFGS::History LBFGS::current_history() const {
  std::vector<Tensor> trained = parameters();
  std::erase_if(trained, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  if (!std::ranges::equal(trained, history_.trained, &Tensor::is_same)) return {std::move(trained)};
  // Module::to may have moved the parameters since the last step.
  History history = history_;
  const auto follow = [&](Tensor& x) {
    if (x.defined()) x = to(x, trained[0].device());
  };
  follow(history.last_move);
  follow(history.last_grad);
  for (auto& entry : history.entries) {
    follow(entry.move);
    follow(entry.grad_change);
  }
  return history;
}

void LBFGS::step() {
  throw ValueError("LBFGS: step() needs a closure that computes the loss and calls backward()");
}

Tensor LBFGS::step(const Closure& closure) {
  const NoGrad no_grad;
  const detail::Activity activity("LBFGS", detail::Phase::update);
  History history = current_history();
  for (const Tensor& parameter : history.trained) {
    if (detail::is_16_bit(parameter.dtype()))
      throw DTypeError("LBFGS: a parameter is {}, which is too coarse for its search",
                       parameter.dtype());
  }
  Tensor loss;
  if (joined_size(history.trained) == 0) {
    loss = evaluate(closure);
  } else {
    const Tensor start = end_to_end(history.trained);
    try {
      loss = iterate(closure, history);
    } catch (...) {
      move_to(history.trained, start);
      throw;
    }
  }
  on_failure([this, old = std::exchange(history_, std::move(history))] { history_ = old; });
  count_step();
  return loss;
}

Tensor LBFGS::iterate(const Closure& closure, History& history) {
  const double rate = scheduled_lr();
  const double tolerance = options_.tolerance_change;
  Tensor first_loss = evaluate(closure);
  detail::LinePoint here{0, value_of_loss(first_loss), 0, joined_grads(history.trained)};
  int64_t calls_left = *options_.max_eval - 1;

  for (int64_t left = options_.max_iter; left-- > 0;) {
    if (largest_magnitude(here.grad) <= options_.tolerance_grad) break;
    history.observe(here.grad, options_.history_size);
    const Tensor direction = history.direction(here.grad);
    const detail::LinePoint start{0, here.loss, inner_product(here.grad, direction), here.grad};
    // The very first direction is the bare gradient, whose scale means nothing.
    double distance = rate;
    if (!history.last_move.defined()) distance /= std::max(1.0, sum(abs(here.grad)).item<double>());
    history.last_grad = here.grad;
    history.last_move = distance * direction;
    if (start.slope > -tolerance) break;

    const Tensor origin = end_to_end(history.trained);
    const auto probe = [&](double at) {
      move_to(history.trained, origin + at * direction);
      --calls_left;
      const double loss = value_of_loss(evaluate(closure));
      const Tensor grad = joined_grads(history.trained);
      return detail::LinePoint{at, loss, inner_product(grad, direction), grad};
    };
    if (options_.line_search == LineSearch::strong_wolfe) {
      here = detail::strong_wolfe_search(probe, start, distance, calls_left,
                                         1e-9 / largest_magnitude(direction));
      history.last_move = here.distance * direction;
      move_to(history.trained, origin + history.last_move);
    } else if (left > 0) {
      here = probe(distance);
    } else {
      move_to(history.trained, origin + history.last_move);  // the next step evaluates it anyway
    }
    if (calls_left <= 0 || largest_magnitude(history.last_move) <= tolerance ||
        std::abs(here.loss - start.loss) < tolerance)
      break;
  }
  return first_loss;
}

TensorMap LBFGS::state_dict() const {
  TensorMap state = Optimizer::state_dict();
  const History history = current_history();
  if (!history.last_move.defined()) return state;
  state["last_move"] = history.last_move.detach();
  state["last_grad"] = history.last_grad.detach();
  for (size_t i = 0; i < history.entries.size(); ++i) {
    state[history_key(i, "move")] = history.entries[i].move.detach();
    state[history_key(i, "grad_change")] = history.entries[i].grad_change.detach();
  }
  return state;
}

void LBFGS::load_state_dict(const TensorMap& state) {
  detail::StateReader reader(state);
  History history{current_history().trained};
  const auto read = [&](const std::string& key) {
    const Tensor values = reader.tensor(key, {joined_size(history.trained)});
    return values.defined() ? clone(values) : values;
  };
  if (state.contains("last_move")) {
    history.last_move = read("last_move");
    history.last_grad = read("last_grad");
    for (size_t i = 0; state.contains(history_key(i, "move")); ++i) {
      history.entries.push_back(
          {read(history_key(i, "move")), read(history_key(i, "grad_change")), 0});
    }
  }
  reader.check();
  for (auto& [move, grad_change, curvature] : history.entries)
    curvature = inner_product(grad_change, move);
  Optimizer::load_state_dict(reader.rest());
  history_ = std::move(history);
}

}  // namespace spool::optim
