#include <spool/autograd/detail/listener.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/observer.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/system/detail/call_site.h>
#include <spool/nn/detail/options.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/optim/detail/table_step.h>
#include <spool/nn/optim/optimizer.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

#include <unordered_set>

namespace spool::optim {
namespace {

std::string rate_key(size_t group) { return fmt::format("param_groups.{}.lr", group); }

std::string state_key(size_t parameter, std::string_view name) {
  return fmt::format("state.{}.{}", parameter, name);
}

// A row-major copy in the parameter's arithmetic and on its device, as the kernels need their
// state.
Tensor state_for(const Tensor& parameter, const Tensor& values) {
  Tensor state(detail::Array(parameter.shape(), detail::arithmetic_dtype(parameter.dtype()),
                             parameter.device()));
  detail::kernels::copy(state.array(), values.array());
  return state;
}

}  // namespace

void Optimizer::count_up(int64_t& count) {
  if (detail::Listener* own = detail::listener()) own->restore_on_failure(count, lease_.token());
  ++count;
}

void Optimizer::on_failure(std::function<void()> undo) {
  if (detail::Listener* own = detail::listener()) {
    own->on_failure([undo = std::move(undo), token = lease_.token()] {
      if (!token.expired()) undo();
    });
  }
}

int64_t Optimizer::steps() const { return steps_; }

void Optimizer::count_step() { count_up(steps_); }

void Optimizer::set_schedule(Schedule schedule) { schedule_ = std::move(schedule); }

Optimizer::Optimizer(std::string name) : name_(std::move(name)) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_parameters(std::vector<Tensor> parameters, double lr,
                               std::vector<std::string> state_names, detail::GroupTraits traits) {
  detail::check_option(name_, "lr", lr);
  if (parameters.empty()) throw ValueError("{}: the list of parameters is empty", name_);
  std::unordered_set<const void*> seen;
  for (const Slot& slot : slots_) seen.insert(&slot.parameter.impl());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    if (parameter.defined() && parameter.impl().is_state && parameter.array().is_expanded())
      throw ValueError("{}: parameter {} was made under WithoutWeights. Load it first.", name_, i);
    if (!parameter.defined() || !parameter.is_leaf() || !is_floating(parameter.dtype()) ||
        parameter.array().is_expanded()) {
      throw ValueError("{}: parameter {} must be a floating leaf whose elements are its own", name_,
                       i);
    }
    if (!seen.insert(&parameter.impl()).second) {
      throw ValueError("{}: parameter {}, of shape {}, was given twice", name_, i,
                       parameter.shape());
    }
  }
  for (Tensor& parameter : parameters) slots_.push_back({std::move(parameter), groups_.size()});
  groups_.push_back({lr, std::move(state_names), traits});
  mark_.fill();
  lease_.end();
}

void Optimizer::require_not_moved() const {
  if (mark_.was_moved()) detail::refuse_moved("Optimizer");
}

std::vector<Tensor> Optimizer::parameters() const {
  require_not_moved();
  std::vector<Tensor> all;
  all.reserve(slots_.size());
  for (const Slot& slot : slots_) all.push_back(slot.parameter);
  return all;
}

size_t Optimizer::checked_group(size_t group) const {
  require_not_moved();
  if (group >= groups())
    throw IndexError("{}: there is no group {} among {}", name_, group, groups());
  return group;
}

double Optimizer::lr(size_t group) const { return groups_[checked_group(group)].lr; }

void Optimizer::set_lr(double lr) {
  require_not_moved();
  for (size_t group = 0; group < groups(); ++group) set_lr(lr, group);
}

void Optimizer::set_lr(double lr, size_t group) {
  detail::check_option(name_, "lr", lr);
  groups_[checked_group(group)].lr = lr;
}

double Optimizer::schedule_factor() const {
  const double factor = schedule_ ? schedule_(steps_) : 1;
  detail::check_option(name_, "the schedule's factor", factor);
  return factor;
}

double Optimizer::scheduled_lr(size_t group) const { return lr(group) * schedule_factor(); }

void Optimizer::require_may_change() const {
  require_not_moved();
  if (!detail::Replaying::active()) return;
  throw TapeError(
      "{}: gradcheck and recompute call their function several times, so it cannot be a training "
      "step. Give them the loss alone, without zero_grad(), backward() and step().",
      name_);
}

void Optimizer::zero_grad() {
  require_may_change();
  for (Slot& slot : slots_) slot.parameter.zero_grad();
}

void Optimizer::prepare_state(Slot& slot) {
  if (slot.count == 0) on_failure([&slot] { slot.state.clear(), slot.master = {}; });
  const detail::Aside once;
  const Tensor& parameter = slot.parameter;
  const DType dtype = detail::arithmetic_dtype(parameter.dtype());
  if (dtype == parameter.dtype()) {
    if (slot.master.defined()) slot.master = {};
  } else if (!slot.master.defined() || slot.master.device() != parameter.device()) {
    slot.master =
        slot.master.defined() ? state_for(parameter, slot.master) : zeros(parameter.shape());
  }
  while (slot.state.size() < groups_[slot.group].state_names.size())
    slot.state.push_back(full(parameter.shape(), groups_[slot.group].traits.initial_state, dtype));
  // Module::to may have changed the parameter's dtype or device since the last step.
  for (Tensor& state : slot.state) {
    if (state.dtype() != dtype || state.device() != parameter.device())
      state = state_for(parameter, state);
    state.array().storage().begin_write();
  }
}

void Optimizer::tell_names(detail::Listener& saver, const Slot& slot) const {
  if (schedule_) {
    throw ValueError(
        "save_c: {}'s step{} follows a schedule, which is C++. Remove it with set_schedule({{}}).",
        name_, detail::at_site(detail::find_call_site()));
  }
  const size_t number = &slot - slots_.data();
  saver.note_name(slot.parameter, fmt::format("parameter.{}", number));
  if (slot.master.defined()) saver.note_name(slot.master, state_key(number, "master"));
  for (size_t i = 0; i < slot.state.size(); ++i)
    saver.note_name(slot.state[i], state_key(number, groups_[slot.group].state_names[i]));
}

void Optimizer::step() {
  require_may_change();
  const double factor = schedule_factor();
  const NoGrad no_grad;
  const detail::Activity activity(name_, detail::Phase::update);
  for (Slot& slot : slots_) {
    Tensor& parameter = slot.parameter;
    const UseDevice here(parameter.device());
    const auto other_rows = groups_[slot.group].traits.other_rows;
    const detail::GradRows rows = detail::rows_to_step(parameter, other_rows);
    Tensor grad = rows.ids.defined() ? rows.values : parameter.grad();
    if (!grad.defined() || !parameter.requires_grad()) continue;
    parameter.array().storage().begin_write();
    prepare_state(slot);
    if (detail::Listener* saver = detail::c_saver()) tell_names(*saver, slot);
    Tensor& stepped = slot.master.defined() ? slot.master : parameter;
    if (slot.master.defined()) {  // it yields to whatever else has written to the parameter
      stepped.assign(where(equal(cast(stepped, parameter.dtype()), parameter), stepped, parameter));
    }
    if (grad.dtype() != stepped.dtype()) grad = cast(grad, stepped.dtype());
    const double rate = groups_[slot.group].lr * factor;
    count_up(slot.count);
    const auto take_step = [&](Tensor& values, std::span<Tensor> state) {
      update({values, grad, state, slot.group, slot.count, rate});
    };
    rows.ids.defined() ? detail::step_rows(stepped, slot.state, rows, other_rows, take_step)
                       : take_step(stepped, slot.state);
    if (slot.master.defined()) parameter.assign(stepped);
  }
  count_step();
}

Tensor Optimizer::evaluate(const Closure& closure) {
  if (!closure) throw ValueError("{}: the closure is empty", name_);
  zero_grad();
  const EnableGrad enable_grad;
  return closure();
}

Tensor Optimizer::step(const Closure& closure) {
  Tensor loss = evaluate(closure);
  step();
  return loss;
}

TensorMap Optimizer::state_dict() const {
  require_not_moved();
  const UseDevice on_cpu{Device()};
  TensorMap state = {{"step", full({}, steps_, DType::i64)}};
  for (size_t group = 0; group < groups(); ++group)
    state[rate_key(group)] = full({}, lr(group), DType::f64);
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    state[state_key(i, "step")] = full({}, slot.count, DType::i64);
    if (slot.master.defined()) state[state_key(i, "master")] = slot.master.detach();
    for (size_t j = 0; j < slot.state.size(); ++j)
      state[state_key(i, groups_[slot.group].state_names[j])] = slot.state[j].detach();
  }
  return state;
}

void Optimizer::load_state_dict(const TensorMap& state) {
  require_not_moved();
  detail::StateReader reader(state);
  const auto new_steps = static_cast<int64_t>(reader.number("step"));
  auto new_groups = groups_;
  for (size_t group = 0; group < groups(); ++group)
    new_groups[group].lr = reader.number(rate_key(group));

  std::vector<Slot> new_slots = slots_;
  for (size_t i = 0; i < new_slots.size(); ++i) {
    Slot& slot = new_slots[i];
    slot.count = static_cast<int64_t>(reader.number(state_key(i, "step")));
    slot.state.clear();
    slot.master = {};
    if (slot.count == 0) continue;
    if (const std::string key = state_key(i, "master");
        state.contains(key) && std::ranges::count(groups_[slot.group].state_names, "master") == 0) {
      const Tensor values = reader.tensor(key, slot.parameter.shape());
      if (values.defined()) slot.master = state_for(slot.parameter, values);
    }
    for (const std::string& name : groups_[slot.group].state_names) {
      const Tensor values = reader.tensor(state_key(i, name), slot.parameter.shape());
      if (values.defined()) slot.state.push_back(state_for(slot.parameter, values));
    }
  }
  reader.finish();

  lease_.end();
  steps_ = new_steps;
  groups_ = std::move(new_groups);
  slots_ = std::move(new_slots);
}

}  // namespace spool::optim
