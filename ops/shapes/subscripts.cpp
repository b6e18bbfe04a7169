#include <spool/autograd/detail/write.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/detail/selection.h>
#include <spool/ops/shapes/detail/write.h>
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

  Tensor forward(Inputs in) override {
    Tensor y(kernels::clone(in[0].array()), in[0].lod());
    const Tensor window = cut_out(y, cuts_);
    detail::broadcast_lod("put", {window, in[1]}, window.shape());
    kernels::copy(window.array(), in[1].array());
    return y;
  }

  Gradients backward(const Tensor& grad) override {
    return {needs_grad(0) ? perform<Put>({grad, zeros({}, grad.dtype())}, cuts_) : Tensor(),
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
    return as_window(scatter(table, axis, grid, in_shape(values, shape)));
  }

  Tensor as_window(const Tensor& changed) const {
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

Tensor stretched(Tensor values, const Shape& shape, std::string_view op = "put") {
  const Shape given = values.shape();
  while (values.rank() > shape.rank() && values.size(0) == 1) values = squeeze(values, 0);
  if (!detail::broadcasts_to(values.shape(), shape))
    throw ShapeError("{}: the values {} do not broadcast to the places' {}", op, given, shape);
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

// The copy that some subscripts give, and the way back to their window.
class PickedCopy final : public detail::Pick {
 public:
  PickedCopy(Tensor window, Selection selection)
      : window_(std::move(window)), selection_(std::move(selection)) {
    if (!selection_.pickers().empty()) picking_.emplace(oriented(window_, selection_), selection_);
    copy_ = as_result(picking_ ? picking_->read() : oriented(window_, selection_));
    copy_.impl().pick = this;
  }
  ~PickedCopy() override { copy_.impl().pick = nullptr; }

  const Tensor& copy() const { return copy_; }

  Tensor write_back(std::string_view op, const Tensor& values, bool adds) const override {
    detail::require_defined(op, values);
    // A part of the window is refused where the window is itself a copy.
    detail::check_writable(op, expand_dims(window_, 0), {});
    if (op != "=" && op != "assign") detail::require_no_leaf(op, window_);
    const bool records = detail::records_write(op, window_, values.requires_grad());
    const Tensor each =
        stretched(to(cast(values, window_.dtype()), window_.device()), copy_.shape(), op);
    const detail::WriteOptions how{adds ? std::optional(Formula::add) : std::nullopt};
    if (!picking_) {
      detail::write(op, window_, oriented(each, selection_), how);
      return oriented(window_, selection_);
    }

    const Picking& picking = *picking_;
    const Tensor list = in_shape(picking.places, {picking.places.numel()});
    const Shape shape = picking.table.shape().with_size(picking.axis, list.numel());
    // Strides cannot reverse an axis, nor always merge several. The table is then a copy.
    const bool is_copy = &picking.table.array().storage() != &window_.array().storage();
    const Tensor table = is_copy && !records ? picking.table.detach() : picking.table;
    detail::write(op, table, in_shape(each, shape), {how.formula, list, picking.axis});
    if (is_copy) detail::write(op, window_, oriented(picking.as_window(table), selection_));
    return picking.read();
  }

 private:
  Tensor window_;
  Selection selection_;
  std::optional<Picking> picking_;
  Tensor copy_;
};

}  // namespace

Tensor Tensor::operator[](const Subscripts& subscripts) const& {
  if (impl().pick) impl().pick = nullptr;  // the copy has got a name, so writes to it are not lost
  return Tensor(*this)[subscripts];
}

Tensor Tensor::operator[](const Subscripts& subscripts) && {
  Selection selection("subscript", shape(), subscripts.list());
  Tensor window = cut_out(*this, selection.cuts());
  if (selection.reversed().empty() && selection.pickers().empty())
    return window.is_same(*this) ? reshape(window, shape()) : window;
  auto* pick = new PickedCopy(std::move(window), std::move(selection));
  subscripts.earlier_pick_ = std::exchange(subscripts.pick_, detail::Ref<detail::Pick>(pick));
  return pick->copy();
}

Tensor put(const Tensor& x, std::span<const Subscript> places, const Operand& values) {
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
  if (!picks || !selection.cuts().empty()) return perform<Put>({x, replaced}, selection.cuts());
  return replaced.lod() == x.lod() ? replaced : with_lod(replaced, x.lod());
}

Tensor put(const Tensor& x, std::initializer_list<Subscript> places, const Operand& values) {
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
