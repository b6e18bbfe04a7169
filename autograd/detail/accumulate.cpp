#include <spool/autograd/detail/accumulate.h>
#include <spool/autograd/detail/casting.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/reuse.h>
#include <spool/autograd/detail/transcriber.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/map.h>

namespace spool::detail {
namespace {

using kernels::Formula;

// The sum of one or two gradients of one shape, in a new buffer. The engine cannot use Add, which
// stands above it.
class Accumulate final : public Operator {
 public:
  std::string_view name() const override { return "Accumulate"; }
  Settings shown_settings() const override { return {}; }

  Tensor forward(Inputs in) override {
    count_ = in.size();
    // Off the tape, it lies as a sum in place would. The layout sets the order of later sums.
    if (count_ == 2 && !needs_grad(0) && !needs_grad(1))
      return Tensor(kernels::map(Formula::add, in[0].array(), in[1].array()), in[0].lod());
    Tensor total(kernels::pack(in[0].array()), in[0].lod());
    if (count_ == 2) kernels::update(total.array(), Formula::add, in[1].array());
    return total;
  }

  Gradients backward(const Tensor& grad) override {
    return count_ == 2 ? Gradients{grad, grad} : Gradients{grad};
  }

 private:
  size_t count_ = 0;
};

// In 16 bits, a sum of some hundred terms would stop growing.
void widen(Tensor& grad) {
  if (is_16_bit(grad.dtype())) grad = record_cast(grad, DType::f32);
}

}  // namespace

[[gnu::noinline]] void add_term(Tensor& total, Tensor term) {
  widen(total);
  widen(term);
  if (total.requires_grad() || term.requires_grad() || values_are_watched()) {
    total = record<Accumulate>({std::move(total), std::move(term)});
  } else if (is_private(total)) {
    kernels::update(total.array(), Formula::add, term.array());
  } else {
    total = Tensor(kernels::map(Formula::add, total.array(), term.array()), total.lod());
  }
}

Tensor make_own(Tensor grad) {
  if (is_private(grad) && grad.is_contiguous() && !grad.requires_grad()) return grad;
  if (grad.requires_grad()) return record<Accumulate>({std::move(grad)});
  return Tensor(kernels::pack(grad.array()), grad.lod());
}

void deposit(Notes& notes, Tensor grad) {
  const std::scoped_lock lock(notes.grad_mutex);
  Tensor& total = notes.grad;
  widen(grad);
  if (!total.defined()) {
    total = make_own(std::move(grad));
  } else if (total.requires_grad() || grad.requires_grad()) {
    total = record<Accumulate>({total, std::move(grad)});
  } else {
    total.array().storage().begin_write();
    kernels::update(total.array(), Formula::add, apart_from(total.array(), grad.array()));
  }
}

}  // namespace spool::detail
