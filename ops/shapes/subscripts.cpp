#include <spool/ops/detail/family.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/detail/selection.h>
#include <spool/ops/shapes/indexing.h>

#include <algorithm>

namespace spool {
namespace {

using detail::Cut;
using detail::cut_out;
using detail::Selection;

// x, with the values in a window of it.
class Put final : public BroadcastOperator {
 public:
  explicit Put(std::span<const Cut> cuts) : cuts_(cuts.begin(), cuts.end()) {}

  std::string_view name() const override { return "Put"; }
  Settings shown_settings() const override {
    Settings shown;
    for (const auto& [kind, axis, start, stop, step] : cuts_)
      shown.numbers.insert(shown.numbers.end(), {static_cast<int>(kind), axis, start, stop, step});
    return shown;
  }

  Tensor forward(Inputs in) override {
    Tensor y(kernels::clone(in[0].array()), in[0].lod());
    const Tensor window = cut_out(y, cuts_);
    detail::broadcast_lod("put", {window, in[1]}, window.shape());
    kernels::copy(window.array(), in[1].array());
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    return {needs_grad(0) ? record<Put>({grad, zeros({}, grad.dtype())}, cuts_) : Tensor(),
            unbroadcast(1, [&] { return cut_out(grad, cuts_); })};
  }

 private:
  std::vector<Cut> cuts_;
};

Tensor oriented(const Tensor& window, const Selection& selection) {
  return selection.reversed().empty() ? window : flip(window, selection.reversed());
}

Tensor in_order(const Tensor& x, const std::vector<int>& order) {
  return std::ranges::is_sorted(order) ? x : permute(x, order);
}

Tensor in_shape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : reshape(x, shape);
}

// A window in which the axes that are picked from have become one, and the places on that axis.
struct Picking {
  Picking(const Tensor& window, const Selection& selection)
      : order(selection.gathering_order(window.rank())),
        axis(selection.place()),
        places(selection.places()),
        table(in_order(window, order)),
        ordered_shape(table.shape()) {
    const int count = selection.picked_rank();
    if (count > 1) table = flatten(table, axis, axis + count - 1);
    if (places.device().is_cpu()) places = to(places, window.device());
  }

  Shape picked_shape() const { return detail::spliced(table.shape(), axis, 1, places.shape()); }

  Tensor read() const {
    const Tensor list = in_shape(places, {places.numel()});
    const Tensor picked = in_shape(index_select(table, axis, list), picked_shape());
    return axis == 0 && picked.lod() != places.lod() ? with_lod(picked, places.lod()) : picked;
  }

  // The window, with values of picked_shape() written.
  Tensor written(const Tensor& values) const {
    const Shape shape = table.shape().with_size(axis, places.numel());
    const Shape along = Shape(std::vector<int64_t>(shape.size(), 1)).with_size(axis, shape[axis]);
    const Tensor grid = broadcast_to(reshape(with_lod(places, {}), along), shape);
    const Tensor changed = scatter(table, axis, grid, in_shape(values, shape));
    std::vector<int> back(order.size());
    for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int>(i);
    return in_order(in_shape(changed, ordered_shape), back);
  }

  std::vector<int> order;
  int axis;
  Tensor places;
  Tensor table;
  Shape ordered_shape;
};

Tensor stretched(Tensor values, const Shape& shape) {
  const Shape given = values.shape();
  while (values.rank() > shape.rank() && values.size(0) == 1) values = squeeze(values, 0);
  if (!detail::broadcasts_to(values.shape(), shape))
    throw ShapeError("put: the values {} do not broadcast to the places' {}", given, shape);
  return broadcast_to(values, shape);
}

Tensor with_picks_replaced(const Tensor& window, const Selection& selection, const Tensor& values) {
  // One mask and the same values in each place need no list, and so no read on the host.
  const Selection::Picker& first = selection.pickers()[0];
  const Shape after = window.shape().between(first.axis + first.span(), window.rank());
  if (selection.pickers().size() == 1 && first.is_mask() &&
      (values.numel() == 1 || values.rank() <= after.rank())) {
    Tensor mask = first.tensor;
    if (mask.device().is_cpu()) mask = to(mask, window.device());
    for (int axis = 0; axis < after.rank(); ++axis) mask = expand_dims(mask, -1);
    return where(mask, stretched(values, after), window);
  }
  const Picking picking(window, selection);
  return picking.written(stretched(values, picking.picked_shape()));
}

}  // namespace

Tensor Tensor::operator[](std::span<const Subscript> subscripts) const {
  const Selection selection("subscript", shape(), subscripts);
  Tensor result = oriented(cut_out(*this, selection.cuts()), selection);
  if (selection.reversed().empty() && selection.pickers().empty())
    return result.is_same(*this) ? reshape(result, shape()) : result;
  if (!selection.pickers().empty()) result = Picking(result, selection).read();
  result.impl().is_picked = true;
  return as_result(result);
}

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const {
  return (*this)[std::span(subscripts)];
}

Tensor Tensor::operator[](const Subscript& subscript) const {
  return (*this)[std::span(&subscript, 1)];
}

Tensor put(const Tensor& x, std::span<const Subscript> places, Operand values) {
  detail::require_defined("put", x);
  detail::require_defined("put", values);
  if (values.is_tensor()) detail::check_reaches("put", values.tensor(), x);
  const Selection selection("put", x.shape(), places);
  const Tensor given = to(detail::to_tensor(values, x.dtype()), x.device());
  const bool picks = !selection.pickers().empty();
  const Tensor window = cut_out(picks ? x : x.detach(), selection.cuts());
  const Tensor replaced =
      oriented(picks ? with_picks_replaced(oriented(window, selection), selection, given)
                     : stretched(given, window.shape()),
               selection);
  if (!picks || !selection.cuts().empty()) return record<Put>({x, replaced}, selection.cuts());
  return as_result(replaced.lod() == x.lod() ? replaced : with_lod(replaced, x.lod()));
}

Tensor put(const Tensor& x, std::initializer_list<Subscript> places, Operand values) {
  return put(x, std::span(places), values);
}

detail::Entries detail::subscript_ops() {
  const auto replaced = [](const Tensor& x, const Tensor& values) {
    return put(x, {ellipsis, Slice{1, {}, 2}}, values);
  };
  return {{"Put",
           "dx = put(g, places, 0), dvalues = sum_to(g[places], values)",
           {{replaced, {{3, 5}, {2}}}, {replaced, {{0, 3}, {0, 1}}}}}};
}

}  // namespace spool
