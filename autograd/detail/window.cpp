#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/window.h>
#include <spool/autograd/detail/write.h>
#include <spool/core/kernels/primitives/copy.h>

#include <mutex>

namespace spool::detail {

// A base may have gaps, as a detached slice does. The window is told as if they were closed.
Window::Window(const Array& base, const Array& view)
    : order_(base.memory_order()),
      shape_(view.shape()),
      strides_(view.strides().size(), 0),
      is_base_(view.shape() == base.shape() && view.offset() == base.offset()) {
  const auto place_of = [&](int64_t offset) {
    int64_t place = 0;
    for (const int axis : order_) {
      const int64_t stride = base.size(axis) > 1 ? base.stride(axis) : 0;
      place = place * base.size(axis) + (stride == 0 ? 0 : offset / stride);
      if (stride != 0) offset %= stride;
    }
    return place;
  };
  if (view.numel() == 0) return;
  const int64_t first = (view.offset() - base.offset()) / size_of(base.dtype());
  offset_ = place_of(first);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.size(axis) == 1) continue;
    strides_[axis] = place_of(first + view.stride(axis)) - offset_;
    is_base_ = is_base_ && view.stride(axis) == base.stride(axis);
  }
}

Array Window::laid_out(const Array& array) const {
  Array dense(array.shape(), array.dtype(), order_, array.device());
  kernels::copy(dense, array);
  return dense;
}

[[gnu::noinline]] void take_up_history(TensorImpl& view) {
  if (const TensorImpl& base = base_of(view); base.has_stub) {
    if (!listener() || !listener()->has_traced(view)) need_real_edge(base);
    if (base.has_stub) {
      view.edge = base.edge;
      view.requires_grad = view.has_stub = true;
      view.writes_seen = base.writes;
      return;
    }
  }
  static std::mutex mutex;  // threads may share a view
  const std::scoped_lock lock(mutex);
  TensorImpl& base = base_of(view);
  const bool is_due = !view.edge || view.writes_seen != base.writes;
  if (is_due && &base != &view) {
    Ref<Node> node(new NodeOf<View>(Window(base.array, view.array)));
    node->edges.push_back(edge_to(Tensor(Ref<TensorImpl>::share(base))));
    node->device = view.array.device();
    node->outputs.emplace_back(Tensor(Ref<TensorImpl>::share(view)));
    // As if it had been made right after the write, which leaves room for that.
    node->sequence = base.writes > 0 && base.edge ? base.edge.node->sequence + 1 : Node::tick();
    move_on(view, {std::move(node), {}, 0});
  }
  view.writes_seen.store(view.base->writes, std::memory_order_release);
}

}  // namespace spool::detail
