#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/substitution.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/node.h>

#include <unordered_set>

namespace spool::detail {
namespace {

bool are_alike(const Tensor& a, const Tensor& b) {
  const Edge first = edge_to(a);
  const Edge second = edge_to(b);
  return &a.array().storage() == &b.array().storage() && a.array().offset() == b.array().offset() &&
         a.shape() == b.shape() && a.array().strides() == b.array().strides() &&
         first.node == second.node && first.leaf == second.leaf && first.output == second.output;
}

void take_identity(TensorImpl& impl, const TensorImpl& other) {
  forget(impl);
  impl.array = other.array;
  impl.edge = other.edge;
  impl.base = other.base;
  impl.original = other.original;
  impl.writes_seen = other.writes_seen.load();
  impl.requires_grad = other.requires_grad;
}

}  // namespace

Substitution::~Substitution() {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (originals_[i].defined()) take_identity(tensors_[i].impl(), originals_[i].impl());
  }
}

// A stand-in may be one of the tensors, or a view of one, so all are read before any is changed.
void Substitution::use(const Inputs& stand_ins) {
  std::unordered_set<const void*> changing;
  Inputs views(tensors_.size());
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Tensor& other = stand_ins[i];
    if (are_alike(other, tensors_[i])) continue;
    changing.insert(&tensors_[i].impl());
    views[i] = attach(other.array(), {}, edge_to(other));
    make_view_of(other, views[i]);
    if (originals_[i].defined()) continue;
    originals_[i] = Tensor(tensors_[i].array());
    take_identity(originals_[i].impl(), tensors_[i].impl());
  }
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (!views[i].defined()) continue;
    TensorImpl& view = views[i].impl();
    if (changing.contains(view.base.get())) view.base = {};
    TensorImpl& before = originals_[i].impl();
    view.original = before.original ? before.original : Ref<TensorImpl>::share(before);
    take_identity(tensors_[i].impl(), view);
  }
}

}  // namespace spool::detail
