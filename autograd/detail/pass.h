#pragma once

#include <spool/autograd/detail/edits.h>
#include <spool/autograd/detail/schedule.h>
#include <spool/autograd/detail/sink.h>
#include <spool/autograd/stepper.h>

namespace spool::detail {

/// The edge to y. Refuses, in the name of `caller`, a tensor that is on no tape.
Edge root_of(std::string_view caller, const Tensor& y);

/// The engine: one backward pass, which can stop after any node.
class Pass : Pinned {
 public:
  /// With `targets`, their gradients are kept for gradient_of() and no grad() is touched.
  Pass(std::string_view caller, const Tensor& y, const BackwardOptions& options,
       const Targets* targets = nullptr);

  /// Runs the next node, and describes it in `step` if there is one. False when none was left.
  bool advance(Step* step = nullptr);
  /// Runs them all. Nobody will see a step, so some may be left out. With `deposits`, the leaves'
  /// gradients are only listed there, for deposit_all().
  void run_through(TensorList* deposits = nullptr);

  /// The nodes that have yet to run, as vertices of the schedule.
  std::span<const uint32_t> remaining() const { return schedule_.order().subspan(position_); }
  const Schedule& schedule() const { return schedule_; }

  /// A target's gradient, once the pass is over.
  Tensor gradient_of(const Tensor& target);

  // These are for the running backward, through reuse.h and saved().
  /// The sum so far of its first input's gradient, as a tensor that it may add to in place.
  Tensor open_total(const AxisOrder* order, bool& is_blank) {
    return open_total(schedule_.order()[position_ - 1], 0, order, is_blank);
  }
  /// Whether leaves may get their gradients before the pass reaches them.
  bool deposits_early() const { return runs_through_ && is_target_.empty(); }
  void deposit_rows(const Edge& leaf, const Tensor& ids, const Tensor& rows);
  Rewinds& rewinds() { return rewinds_; }

 private:
  using Vertex = Schedule::Vertex;

  void run(const Vertex& vertex, Step* step);
  Gradients call_backward(const Vertex& vertex, const TensorList& grad_outputs, Step* step);
  Tensor& total_at(uint32_t index, const Edge& edge) {
    return grads_[schedule_.vertices()[index].first_grad + edge.output];
  }
  Tensor open_total(uint32_t consumer, size_t depth, const AxisOrder* order, bool& is_blank);
  bool passes_through(uint32_t index, size_t depth) const;
  void send(uint32_t index, const Edge& edge, Tensor&& grad, Step* step);
  void complete(const Vertex& vertex, Step* step);
  void begin_sinks();
  void conform(Tensor& grad, const Edge& edge) const;

  Edge root_;  ///< keeps the whole graph alive
  Schedule schedule_;
  Tensor seed_;  ///< until the first advance()
  SmallVector<Tensor, 32> grads_;
  SmallVector<bool, 32> is_target_;   ///< for each of grads_; empty without targets
  std::vector<GradientSink*> sinks_;  ///< those whose pass has begun
  Rewinds rewinds_;
  TensorList* deposits_ = nullptr;
  size_t position_ = 0;
  bool runs_through_ = false;
  bool create_graph_;
  bool retain_graph_;
  bool stops_at_targets_;
  bool broken_ = false;
};

/// Whether a backward pass from here would be a second one.
bool is_spent(const Edge& root);

/// Runs a whole pass, and returns its targets' gradients.
std::vector<Tensor> gradients_of(const Tensor& y, const Targets& targets,
                                 const BackwardOptions& options);

}  // namespace spool::detail
