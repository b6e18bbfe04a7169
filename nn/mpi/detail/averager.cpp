#include <spool/autograd/detail/notes.h>
#include <spool/autograd/state.h>
#include <spool/nn/mpi/detail/agreement.h>
#include <spool/nn/mpi/detail/averager.h>
#include <spool/ops/ops.h>

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace spool::detail {

TensorMap buffers_of(const nn::Module& module) {
  std::set<std::pair<const void*, int64_t>> parameters;
  for (const Tensor& parameter : module.parameters()) parameters.insert(parameter.array().start());
  TensorMap state = module.state_dict();
  std::erase_if(
      state, [&](const auto& entry) { return parameters.contains(entry.second.array().start()); });
  return state;
}

Averager::Averager(const nn::Module& module, mpi::DataParallelOptions options,
                   std::function<double()> share)
    : GradientSink(made++), module_(module), options_(options), current_share_(std::move(share)) {
  // Gradients tend to come in the reverse order of the parameters.
  for (const Tensor& parameter : module.parameters()) slots_.push_back({parameter});
  std::ranges::reverse(slots_);
  for (Slot& slot : slots_) slot_of_[&slot.parameter.impl()] = &slot;
  plan();
  for (const Slot& slot : slots_) notes_of(slot.parameter).sink = this;
}

Averager::~Averager() {
  for (const Slot& slot : slots_) notes_of(slot.parameter).sink = nullptr;
}

// Parameters may be frozen, thawed or converted at any time.
bool Averager::plan_fits() const {
  return std::ranges::all_of(slots_, [](const Slot& slot) {
    if (!slot.own.defined()) return !slot.parameter.requires_grad();
    return slot.parameter.requires_grad() &&
           slot.own.dtype() == arithmetic_dtype(slot.parameter.dtype());
  });
}

void Averager::plan() {
  struct Filling {
    size_t bucket = 0;
    int64_t room = 0;
  };
  std::map<DType, Filling> filling;
  std::string layout;
  int64_t trained = 0;
  buckets_.clear();
  for (Slot& slot : slots_) {
    const Tensor& parameter = slot.parameter;
    layout +=
        fmt::format("{}{}{}", parameter.dtype(), parameter.shape(), parameter.requires_grad());
    if (!parameter.requires_grad()) {
      slot = {parameter};
      continue;
    }
    auto& [bucket, room] = filling[parameter.dtype()];
    if (room <= 0) {
      bucket = buckets_.size();
      room = options_.bucket_bytes;
      buckets_.emplace_back();
    }
    buckets_[bucket].slots.push_back(&slot);
    room -= parameter.numel() * size_of(parameter.dtype());
    ++trained;
  }
  // A bucket is full when its last gradient comes, which with two dtypes gives another order.
  std::ranges::sort(buckets_, {}, [](const Bucket& bucket) { return bucket.slots.back(); });
  for (size_t i = 0; i < buckets_.size(); ++i) lay_out(buckets_[i], i);

  buffers_.clear();
  if (options_.broadcast_buffers) {
    for (const auto& [name, buffer] : buffers_of(module_)) buffers_.push_back(buffer);
  }
  call_ = fmt::format(
      "a backward pass through DataParallel number {}, of {} parameters (layout {:08x})",
      number() + 1, trained, static_cast<uint32_t>(std::hash<std::string>()(layout)));
}

void Averager::lay_out(Bucket& bucket, size_t index) {
  int64_t elements = std::ssize(bucket.slots);
  for (const Slot* slot : bucket.slots) elements += slot->parameter.numel();
  const UseDevice on_cpu{Device()};
  bucket.own = zeros({elements}, arithmetic_dtype(bucket.slots.front()->parameter.dtype()));
  bucket.sum = zeros_like(bucket.own);

  int64_t start = 0;
  for (Slot* slot : bucket.slots) {
    const Shape& shape = slot->parameter.shape();
    const auto window = [&](const Tensor& whole) {
      return reshape(slice(whole, 0, start, start + shape.numel()), shape);
    };
    const Tensor kept = std::exchange(slot->own, window(bucket.own));
    if (slot->filled) slot->own.assign(kept);
    slot->sum = window(bucket.sum);
    slot->bucket = index;
    start += shape.numel();
  }
}

void Averager::begin_pass(FunctionRef<bool(const Tensor&)> reaches, bool creates_graph) {
  if (creates_graph) {
    throw TapeError(
        "DataParallel: averaged gradients are on no tape, so backward cannot create a graph. Use "
        "grad(y, inputs, {{.create_graph = true}}), which stays on its rank.");
  }
  const StateScope unobserved({.recording = false});
  if (!plan_fits()) plan();
  share_ = current_share_();
  sent_ = 0;
  for (Bucket& bucket : buckets_) {
    bucket.awaited = 0;
    for (Slot* slot : bucket.slots) {
      slot->filled = slot->filled && slot->parameter.grad().defined();  // after zero_grad()
      slot->awaited = reaches(slot->parameter);
      if (slot->awaited) ++bucket.awaited;
    }
  }
  ticket_ = syncing ? std::optional(connection_.announce(call_)) : std::nullopt;
}

void Averager::take(const TensorImpl& leaf, const Tensor& grad) {
  const StateScope unobserved({.recording = false});
  Slot& slot = *slot_of_.at(&leaf);
  if (!std::exchange(slot.awaited, false)) return;  // it was frozen after the forward pass
  --buckets_[slot.bucket].awaited;

  // An empty batch has no share, and may have NaN for a gradient.
  if (share_ > 0) {
    if (std::exchange(slot.filled, true)) {
      slot.own += to(grad, Device()) * share_;
    } else {
      slot.own.assign(grad);
      slot.own *= share_;
    }
    // These zeros show, by being gone, that zero_grad() has been called on what is kept back.
    if (!ticket_ && !slot.parameter.grad().defined())
      slot.parameter.set_grad(zeros_like(slot.parameter));
  }

  if (!ticket_ || !connection_.has_turn(*ticket_)) return;
  while (sent_ < buckets_.size() && buckets_[sent_].awaited == 0) send(buckets_[sent_++]);
  connection_.poll();
}

void Averager::end_pass() {
  if (!ticket_) return;
  const StateScope unobserved({.recording = false});
  connection_.await_turn(*ticket_);
  while (sent_ < buckets_.size()) send(buckets_[sent_++]);
  copy_from_first_rank(connection_, buffers_);
  connection_.finish();
  for (const Bucket& bucket : buckets_) deliver(bucket);
}

void Averager::send(Bucket& bucket) {
  const UseDevice on_cpu{Device()};
  std::vector<uint8_t> had;
  for (Slot* slot : bucket.slots) {
    if (!slot->filled) slot->own.assign(0);
    had.push_back(std::exchange(slot->filled, false) ? 1 : 0);
  }
  slice(bucket.own, 0, -std::ssize(had), bucket.own.numel()).assign(from_vector(had));
  connection_.start_reduce(bucket.own.array(), bucket.sum.array(), mpi::Reduce::sum);
}

void Averager::deliver(const Bucket& bucket) {
  const std::vector<int> users =
      slice(bucket.sum, 0, -std::ssize(bucket.slots), bucket.sum.numel()).to_vector<int>();
  for (size_t i = 0; i < users.size(); ++i) {
    if (users[i] == 0) continue;
    Slot& slot = *bucket.slots[i];
    if (Tensor total = slot.parameter.grad(); total.defined()) {
      total += to(slot.sum, total.device());
    } else {
      slot.parameter.set_grad(cast(slot.sum, arithmetic_dtype(slot.parameter.dtype())));
    }
  }
}

}  // namespace spool::detail
