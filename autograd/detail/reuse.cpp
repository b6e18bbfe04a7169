// Gradients that touch a part of a tensor, at the cost of that part.
#include <spool/autograd/detail/accumulate.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/detail/reuse.h>
#include <spool/autograd/detail/window.h>
#include <spool/core/kernels/primitives/copy.h>

namespace spool::detail {
namespace {

constexpr size_t most_views_passed = 8;

Tensor zeros_at(const Edge& edge, const AxisOrder* order) {
  const Array zeros = order ? Array(shape_of(edge), dtype_at(edge), *order, device_at(edge))
                            : Array(shape_of(edge), dtype_at(edge), device_at(edge));
  kernels::fill(zeros, 0);
  return Tensor(zeros, lod_of(edge));
}

bool is_writable(const Tensor& total, bool is_own, const AxisOrder* order) {
  return (is_own || (!is_grad_enabled() && is_private(total))) &&
         (!order || lies_in_order(total.array(), *order));
}

// A sum of 16-bit gradients is wider than they are, and an exporter has to hear each gradient.
bool sums_in_place(const Frame& frame) {
  return frame.is_hidden && !is_16_bit(dtype_at(frame.node->edges[0])) && !transcribing();
}

}  // namespace

// The order of the sums stays as it is where the view is the next node and has no other use.
bool Pass::passes_through(uint32_t index, size_t depth) const {
  const Vertex& vertex = schedule_.vertices()[index];
  Node* node = vertex.edge->node.get();
  if (!runs_through_ || depth == most_views_passed || !node || !vertex.runs ||
      !node->op().is_view() || node->edges.size() != 1 || node->outputs.size() != 1 ||
      node->outputs[0].notes || (!is_target_.empty() && is_target_[vertex.first_grad]))
    return false;
  return dynamic_cast<View*>(&node->op()) ||
         (vertex.senders == 1 && depth < remaining().size() && remaining()[depth] == index);
}

Tensor Pass::open_total(uint32_t consumer, size_t depth, const AxisOrder* order, bool& is_blank) {
  const Vertex& vertex = schedule_.vertices()[consumer];
  const Edge& edge = vertex.edge->node->edges[0];
  const uint32_t index = schedule_.input_of(vertex, 0);
  Tensor& total = total_at(index, edge);
  if (!total.defined() && passes_through(index, depth)) {
    const auto* view = dynamic_cast<const View*>(&edge.node->op());
    const Tensor outer =
        open_total(index, depth + 1, view ? &view->window.order() : nullptr, is_blank);
    Tensor part = detail::run(edge.node->copy(), {outer})[0];
    if (&part.array().storage() == &outer.array().storage() && !part.array().is_expanded() &&
        (!order || lies_in_order(part.array(), *order)))
      return part;
  }
  is_blank = !total.defined();
  if (is_blank) {
    total = zeros_at(edge, order);
  } else if (!is_writable(total, total.impl().is_total, order)) {
    total = copy_of_gradient(total, order);
  }
  total.impl().is_total = true;
  return total;
}

Tensor add_to_total(FunctionRef<void(const Tensor&, bool)> add, const AxisOrder* order) {
  Frame& frame = *tape_state().frame;
  frame.delivered = sums_in_place(frame);
  bool is_blank = true;
  Tensor total = frame.delivered ? frame.pass->open_total(order, is_blank)
                                 : zeros_at(frame.node->edges[0], order);
  add(total, is_blank);
  return frame.delivered ? Tensor() : total;
}

Tensor writable_gradient(const Tensor& grad, const AxisOrder& order) {
  Frame& frame = *tape_state().frame;
  frame.took_gradient = frame.is_hidden && is_writable(grad, frame.owns_gradient, &order);
  Tensor own = frame.took_gradient ? grad : copy_of_gradient(grad, &order);
  own.impl().is_total = frame.is_hidden && frame.totals[0];
  return own;
}

bool add_rows_to_table(const Tensor& ids, const Tensor& rows) {
  Frame& frame = *tape_state().frame;
  const Edge& edge = frame.node->edges[0];
  if (!edge.leaf) return false;
  Notes& notes = *edge.leaf->notes;
  notes.is_table = true;
  frame.delivered = frame.unwatched && frame.pass->deposits_early() && !is_16_bit(rows.dtype()) &&
                    notes.hooks.empty() && !notes.sink && lod_of(edge).empty() &&
                    4 * ids.numel() < shape_of(edge)[0];
  if (frame.delivered) frame.pass->deposit_rows(edge, ids, rows);
  return frame.delivered;
}

}  // namespace spool::detail
