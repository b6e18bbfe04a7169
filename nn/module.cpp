#include <spool/autograd/detail/capture.h>
#include <spool/nn/detail/type_name.h>
#include <spool/nn/module.h>
#include <spool/ops/copies.h>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace spool::nn {
namespace {

// Gives the tensors and their gradients new elements. Nothing changes until all of those are made.
void convert_in_place(const auto& named, const auto& convert) {
  std::vector<std::pair<Tensor, Tensor>> changes;
  for (const auto& [name, tensor] : named) {
    for (const Tensor& old : {tensor, tensor.grad()}) {
      if (old.defined()) changes.emplace_back(old, convert(old.detach()));
    }
  }
  for (const auto& [old, converted] : changes) old.impl().array = converted.array();
}

}  // namespace

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw ValueError("Module: {:?} cannot be a name: it must not be empty or have a dot", name);
  }
  if (names_.contains(name)) throw ValueError("Module: the name {:?} is used twice", name);
}

void Module::take_name(const std::string& name) {
  names_.insert(name);
  mark_.fill();
}

void Module::refuse_as_moved() const { detail::refuse_moved(detail::short_name(typeid(*this))); }

void Module::adopt(std::string name, std::unique_ptr<Module> child) {
  check_name(name);
  // A parameter goes by its path in messages and pictures, unless the user has named it.
  for (const auto& [path, tensor] : child->named_parameters()) {
    if (tensor.name() == path) tensor.set_name(fmt::format("{}.{}", name, path));
  }
  take_name(name);
  children_.emplace_back(std::move(name), std::move(child));
}

Tensor Module::parameter(std::string name, Tensor initial) {
  check_name(name);
  if (!initial.is_leaf()) initial = initial.detach();
  if (initial.array().is_expanded()) initial = clone(initial.detach());
  if (initial.name().empty()) initial.set_name(name);
  initial.set_requires_grad().impl().is_state = true;
  take_name(name);
  parameters_.emplace_back(std::move(name), initial);
  return initial;
}

Tensor Module::buffer(std::string name, const Tensor& initial) {
  check_name(name);
  const Tensor own = initial.array().is_expanded() ? clone(initial.detach()) : initial.detach();
  own.impl().is_state = true;
  take_name(name);
  return buffers_.emplace_back(std::move(name), own).second;
}

// spool's own modules keep a handle of all that they register, so where the register is the only
// owner, that handle has been assigned to. A user's module is free to keep none.
void Module::check_in_use(const std::string& path, const Tensor& registered) const {
  if (!registered.impl().has_one_owner() ||
      !detail::qualified_name(typeid(*this)).starts_with("spool::"))
    return;
  throw ValueError(
      "{}: the member for {:?} was assigned another tensor, which would not be trained or saved "
      "under that name. To share a parameter, use tie(member, other). To set its values, use "
      "member.assign(values).",
      detail::short_name(typeid(*this)), path);
}

void Module::collect(const std::string& prefix, bool with_buffers, Named& all) const {
  require_not_moved();
  const auto take = [&](const Named& entries) {
    for (const auto& [name, tensor] : entries) {
      std::string path = prefix + name;
      check_in_use(path, tensor);
      all.emplace_back(std::move(path), tensor);
    }
  };
  take(parameters_);
  if (with_buffers) take(buffers_);
  for (const auto& [name, child] : children_)
    child->collect(prefix + name + ".", with_buffers, all);
}

Module::Named Module::named_parameters() const {
  Named all;
  collect("", false, all);
  std::unordered_set<const void*> seen;
  std::erase_if(all, [&](const auto& entry) { return !seen.insert(&entry.second.impl()).second; });
  return all;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : named_parameters()) tensors.push_back(tensor);
  return tensors;
}

int64_t Module::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& tensor : parameters()) count += tensor.numel();
  return count;
}

TensorMap Module::state_dict() const {
  Named all;
  collect("", true, all);
  TensorMap state;
  for (const auto& [name, tensor] : all) state.emplace(name, tensor.detach());
  return state;
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) throw DTypeError("Module::to: the dtype is {}, not floating", dtype);
  Named all;
  collect("", true, all);
  convert_in_place(all,
                   [&](const Tensor& x) { return is_floating(x.dtype()) ? cast(x, dtype) : x; });
}

void Module::to(Device device) {
  Named all;
  collect("", true, all);
  convert_in_place(all, [&](const Tensor& x) { return spool::to(x, device); });
}

void Module::zero_grad() {
  for (Tensor& tensor : parameters()) tensor.zero_grad();
}

void Module::freeze() {
  for (Tensor& tensor : parameters()) tensor.set_requires_grad(false).zero_grad();
}

void Module::unfreeze() {
  for (Tensor& tensor : parameters()) tensor.set_requires_grad();
}

void Module::find_entries(const Tensor& tensor, std::vector<Tensor*>& entries) {
  require_not_moved();
  for (auto& [name, entry] : parameters_) {
    if (entry.is_same(tensor)) entries.push_back(&entry);
  }
  for (const auto& [name, child] : children_) child->find_entries(tensor, entries);
}

void Module::tie(Tensor& member, const Tensor& shared) {
  std::vector<Tensor*> entries;
  find_entries(member, entries);
  if (entries.empty())
    throw ValueError("tie: the first tensor is no parameter of this module, or of one below it");
  if (member.is_same(shared)) return;
  if (entries.size() > 1) {
    throw ValueError("tie: the first tensor is tied already, in {} places. Pass it second.",
                     entries.size());
  }
  if (member.shape() != shared.shape())
    throw ShapeError("tie: the shapes {} and {} differ", member.shape(), shared.shape());
  if (member.dtype() != shared.dtype())
    throw DTypeError("tie: the dtypes {} and {} differ", member.dtype(), shared.dtype());
  if (member.device() != shared.device())
    throw DeviceError("tie: the devices {} and {} differ", member.device(), shared.device());
  if (!shared.is_leaf() || shared.array().is_expanded())
    throw ValueError("tie: the second tensor must be a parameter, not the result of an op");

  Tensor replaced = std::exchange(member, shared);
  *entries.front() = shared;
  // If the caller passed a copy of the member, the module goes on using the old tensor.
  if (!replaced.impl().has_one_owner()) {
    replaced.zero_grad();
    replaced.set_requires_grad().register_hook([](const Tensor& /*grad*/) {
      throw TapeError(
          "backward: a gradient reached a parameter that tie() has replaced. Pass tie the module's "
          "member itself, not a copy of it or one that is tied already, before the forward pass.");
    });
  }
}

bool Module::is_training() const {
  if (!training_) return true;
  if (detail::Capture* own = detail::capture())
    own->require(training_.get(), [mode = training_, was = *training_] { return *mode == was; });
  return *training_;
}

void Module::train(bool on) {
  require_not_moved();
  if (is_training() != on)
    training_ ? void(*training_ = on) : void(training_ = std::make_shared<bool>(on));
  for (const auto& [name, child] : children_) child->train(on);
}

}  // namespace spool::nn
