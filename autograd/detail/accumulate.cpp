#include <spool/autograd/detail/accumulate.h>
#include <spool/autograd/detail/casting.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/reuse.h>
#include <spool/autograd/detail/write.h>
#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/index.h>
#include <spool/core/kernels/primitives/map.h>

namespace spool::detail {
namespace {

using kernels::Formula;

// The sum of one or two gradients of one shape, in a new buffer. The engine cannot use Add, which
// stands above it.
class Accumulate final : public Operator {
 public:
  explicit Accumulate(const AxisOrder* order = nullptr) : order_(order ? *order : AxisOrder()) {}

  std::string_view name() const override { return "Accumulate"; }

  Tensor forward(Inputs in) override {
    count_ = in.size();
    // Off the tape, it lies as a sum in place would. The layout sets the order of later sums.
    if (count_ == 2 && !needs_grad(0) && !needs_grad(1))
      return Tensor(kernels::map(Formula::add, in[0].array(), in[1].array()), in[0].lod());
    const Array& first = in[0].array();
    Tensor total(order_.empty() ? Array(first.shape(), first.dtype(), first.device())
                                : Array(first.shape(), first.dtype(), order_, first.device()),
                 in[0].lod());
    kernels::copy(total.array(), first);
    if (count_ == 2) kernels::update(total.array(), Formula::add, in[1].array());
    return total;
  }

  Gradients backward(const Tensor& grad) override {
    return count_ == 2 ? Gradients{grad, grad} : Gradients{grad};
  }

 private:
  AxisOrder order_;
  size_t count_ = 0;
};

// In 16 bits, a sum of some hundred terms would stop growing.
void widen(Tensor& grad) {
  if (is_16_bit(grad.dtype())) grad = record_cast(grad, DType::f32);
}

void add_rows(const Array& total, const GradRows& rows) {
  kernels::scatter_add(total, 0, kernels::spread(rows.ids.array(), 0, rows.values.shape()),
                       rows.values.array());
}

}  // namespace

[[gnu::noinline]] void add_term(Tensor& total, Tensor term) {
  widen(total);
  widen(term);
  if (total.requires_grad() || term.requires_grad() || values_are_watched()) {
    total = perform<Accumulate>({std::move(total), std::move(term)});
  } else if (is_private(total)) {
    kernels::update(total.array(), Formula::add, term.array());
  } else {
    total = Tensor(kernels::map(Formula::add, total.array(), term.array()), total.lod());
  }
}

Tensor copy_of_gradient(const Tensor& grad, const AxisOrder* order) {
  return perform<Accumulate>({grad}, order);
}

Tensor make_own(Tensor grad) {
  if (grad.impl().is_total) grad.impl().is_total = false;
  if (is_private(grad) && grad.is_contiguous() && !grad.requires_grad()) return grad;
  if (grad.requires_grad() || transcribing()) return copy_of_gradient(grad, nullptr);
  return Tensor(kernels::pack(grad.array()), grad.lod());
}

void deposit(Notes& notes, Tensor grad, bool is_own) {
  const std::scoped_lock lock(notes.grad_mutex);
  Tensor& total = notes.dense_grad();
  widen(grad);
  if (total.defined() && total.dtype() != grad.dtype()) total = record_cast(total, grad.dtype());
  if (!total.defined()) {
    total = is_own ? std::move(grad) : make_own(std::move(grad));
  } else if (total.requires_grad() || grad.requires_grad()) {
    total = perform<Accumulate>({total, std::move(grad)});
  } else {
    total.array().storage().begin_write();
    kernels::update(total.array(), Formula::add, apart_from(total.array(), grad.array()));
  }
}

void deposit_all(const Inputs& deposits) {
  for (size_t i = 0; i < deposits.size(); i += 3) {
    Notes& notes = *deposits[i].impl().notes;
    const GradRows rows{deposits[i + 1], deposits[i + 2]};
    if (Listener* own = listener()) own->restore_on_failure(notes);
    if (!rows.ids.defined()) {
      deposit(notes, rows.values, true);
      continue;
    }
    const std::scoped_lock lock(notes.grad_mutex);
    notes.table_rows = deposits[i].size(0);
    if (!notes.grad.defined()) {
      notes.grad_rows.push_back(rows);
      notes.listed_rows += rows.ids.numel();
      if (2 * notes.listed_rows > notes.table_rows) notes.dense_grad();
    } else if (notes.grad.requires_grad()) {
      const Tensor term(
          kernels::full(notes.grad.shape(), 0, rows.values.dtype(), rows.values.device()));
      add_rows(term.array(), rows);
      notes.grad = perform<Accumulate>({notes.grad, term});
    } else {
      notes.grad.array().storage().begin_write();
      add_rows(notes.grad.array(), rows);
    }
  }
}

Tensor& Notes::dense_grad() {
  if (grad_rows.empty()) return grad;
  const Tensor& first = grad_rows[0].values;
  const Array total =
      kernels::full(first.shape().with_size(0, table_rows), 0, first.dtype(), first.device());
  for (const GradRows& rows : grad_rows) add_rows(total, rows);
  grad_rows.clear();
  listed_rows = 0;
  return grad = Tensor(total);
}

}  // namespace spool::detail
