#include <spool/autograd/saved_value.h>
#include <spool/core/base/names.h>
#include <spool/core/system/detail/type_name.h>
#include <spool/nn/detail/module_settings.h>
#include <spool/nn/module.h>
#include <spool/ops/expand.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>

#include <fmt/format.h>

#include <cmath>
#include <unordered_set>

namespace spool::nn {
namespace {

constinit thread_local int guards_without_weights = 0;

// Gives the tensors and their gradients new elements. Nothing changes until all of those are made.
void convert_in_place(const auto& named, const auto& convert) {
  std::vector<std::pair<Tensor, Tensor>> changes;
  for (const auto& [name, tensor] : named) {
    changes.emplace_back(tensor, convert(tensor));
    if (const Tensor old = tensor.grad(); old.defined()) {
      const Tensor grad = convert(old);
      changes.emplace_back(old, cast(grad, detail::arithmetic_dtype(grad.dtype())));
    }
  }
  for (const auto& [old, converted] : changes) detail::give_memory(old, converted.array());
}

std::vector<Tensor> without_paths(const std::vector<std::pair<std::string, Tensor>>& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [path, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

// A parameter or a buffer goes by its path in messages, pictures and exports, unless the user has
// named it.
void extend_paths(const std::string& name, const Module& child) {
  for (const auto& named : {child.named_parameters(), child.named_buffers()}) {
    for (const auto& [path, tensor] : named) {
      if (tensor.name() == path) tensor.set_name(fmt::format("{}.{}", name, path));
    }
  }
}

}  // namespace

WithoutWeights::WithoutWeights() { ++guards_without_weights; }
WithoutWeights::~WithoutWeights() { --guards_without_weights; }

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw ValueError("Module: {:?} cannot be a name: it must not be empty or have a dot", name);
  }
  if (settings_ && settings_->names.contains(name))
    throw ValueError("Module: the name {:?} is used twice", name);
}

void Module::take_name(const std::string& name) {
  settings().names.insert(name);
  mark_.fill();
}

void Module::refuse_as_moved() const { detail::refuse_moved(detail::short_name(typeid(*this))); }

void Module::refuse_child_type(size_t index, const std::type_info& actual,
                               const std::type_info& wanted) const {
  throw ValueError("{}: module {} is a {}, not a {}", detail::short_name(typeid(*this)), index,
                   detail::short_name(actual), detail::short_name(wanted));
}

void Module::adopt(std::string name, std::shared_ptr<Module> child) {
  check_name(name);
  extend_paths(name, *child);
  take_name(name);
  children_.push_back({std::move(name), std::move(child)});
}

void Module::exchange_child(const std::string& name, std::shared_ptr<Module> child) {
  const auto found = std::ranges::find(children_, name, &Child::name);
  if (found == children_.end() || found->parameter >= 0)
    throw ValueError("Module: there is no child {:?} to replace", name);
  extend_paths(name, *child);
  child->train(is_training());
  found->module = std::move(child);
}

std::vector<std::pair<std::string, Module*>> Module::named_children() {
  require_not_moved();
  std::vector<std::pair<std::string, Module*>> named;
  named.reserve(children_.size());
  for (const Child& child : children_) named.emplace_back(child.name, child.module.get());
  return named;
}

std::vector<Module*> Module::children() {
  std::vector<Module*> all;
  for (const auto& [name, child] : named_children()) all.push_back(child);
  return all;
}

void Module::visit(const std::string& path, bool children_first,
                   detail::FunctionRef<void(const std::string&, Module&)> function) {
  if (!children_first) function(path, *this);
  for (const auto& [name, child] : named_children())
    child->visit(path.empty() ? name : fmt::format("{}.{}", path, name), children_first, function);
  if (children_first) function(path, *this);
}

Tensor Module::parameter(std::string name, Tensor initial) {
  check_name(name);
  if (!initial.is_leaf()) initial = initial.detach();
  if (initial.array().is_expanded()) initial = clone(initial.detach());
  return register_parameter(std::move(name), initial);
}

// A weight that is left out is one NaN, expanded. A list has its own, so that it can be written.
Tensor Module::parameter(std::string name, const Shape& shape, detail::FunctionRef<Tensor()> draw) {
  if (guards_without_weights == 0) return parameter(std::move(name), draw());
  check_name(name);
  return register_parameter(std::move(name), shape.rank() < 2
                                                 ? full(shape, NAN)
                                                 : broadcast_to(full({}, NAN), shape).detach());
}

Tensor Module::register_parameter(std::string name, Tensor leaf) {
  if (leaf.name().empty()) leaf.set_name(name);
  leaf.set_requires_grad().impl().is_state = true;
  take_name(name);
  parameters_.emplace_back(std::move(name), leaf);
  return leaf;
}

Tensor Module::buffer(std::string name, const Tensor& initial) {
  check_name(name);
  const Tensor own = initial.array().is_expanded() ? clone(initial.detach()) : initial.detach();
  own.impl().is_state = true;
  own.set_name(name);
  take_name(name);
  return buffers_.emplace_back(std::move(name), own).second;
}

void Module::follow_members() const {
  auto& self = const_cast<Module&>(*this);  // the list only catches up with the members
  for (const auto& [name, handle, is_buffer] : self.public_tensors()) {
    Named& entries = is_buffer ? self.buffers_ : self.parameters_;
    const auto transform = std::ranges::find(children_, name, &Child::name);
    auto entry = transform != children_.end()
                     ? entries.begin() + transform->parameter
                     : std::ranges::find(entries, name, &Named::value_type::first);
    if (entry == entries.end() ? !handle->defined() : entry->second.is_same(*handle)) continue;
    if (entry == entries.end()) {
      self.take_name(std::string(name));
      entry = entries.emplace(entry, name, Tensor());
    }
    const Tensor old = std::exchange(entry->second, *handle);
    if (!handle->defined() || !handle->is_leaf() || handle->impl().is_state) continue;
    if (handle->name().empty()) handle->set_name(old.defined() ? old.name() : std::string(name));
    if (!is_buffer && (!old.defined() || old.requires_grad())) handle->set_requires_grad();
    handle->impl().is_state = true;
  }
}

void Module::collect(const std::string& prefix, Kept kept, Named& all) const {
  require_not_moved();
  follow_members();
  const auto take = [&](const Named& entries) {
    for (const auto& [name, tensor] : entries) {
      if (tensor.defined()) all.emplace_back(prefix + name, tensor);
    }
  };
  if (kept != Kept::buffers) take(parameters_);
  if (kept != Kept::parameters) take(buffers_);
  for (const Child& child : children_) child.module->collect(prefix + child.prefix(), kept, all);
}

Module::Named Module::collect(Kept kept) const {
  Named all;
  collect("", kept, all);
  return all;
}

Module::Named Module::collect_distinct(Kept kept) const {
  Named all = collect(kept);
  std::unordered_set<const void*> seen;
  std::erase_if(all, [&](const auto& entry) { return !seen.insert(&entry.second.impl()).second; });
  return all;
}

Module::Named Module::named_parameters() const { return collect_distinct(Kept::parameters); }
Module::Named Module::named_buffers() const { return collect_distinct(Kept::buffers); }
std::vector<Tensor> Module::parameters() const { return without_paths(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return without_paths(named_buffers()); }

Tensor Module::get_parameter(const std::string& path) const {
  std::vector<std::string> paths;
  for (const auto& [own, tensor] : collect(Kept::parameters)) {
    if (own == path) return tensor;
    paths.push_back(own);
  }
  throw ValueError("{}: there is no parameter {:?}.{}", detail::short_name(typeid(*this)), path,
                   detail::suggest(path, paths));
}

int64_t Module::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& tensor : parameters()) count += tensor.numel();
  return count;
}

TensorMap Module::state_dict() const {
  TensorMap state;
  for (const auto& [name, tensor] : collect(Kept::both)) state.emplace(name, tensor.detach());
  return state;
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) throw DTypeError("Module::to: the dtype is {}, not floating", dtype);
  std::unordered_set<const void*> kept_wide;
  for (const Tensor& buffer : buffers()) kept_wide.insert(&buffer.impl());
  convert_in_place(collect(Kept::both), [&](const Tensor& x) {
    const DType own = kept_wide.contains(&x.impl()) ? detail::arithmetic_dtype(dtype) : dtype;
    return cast(x.detach(), is_floating(x.dtype()) ? own : x.dtype());
  });
}

void Module::to(Device device) {
  convert_in_place(collect(Kept::both),
                   [&](const Tensor& x) { return spool::to(x.detach(), device); });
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

void Module::find_entries(const Tensor& tensor, std::vector<std::pair<Module*, Tensor*>>& entries) {
  require_not_moved();
  follow_members();
  for (auto& [name, entry] : parameters_) {
    if (entry.is_same(tensor)) entries.emplace_back(this, &entry);
  }
  for (const Child& child : children_) child.module->find_entries(tensor, entries);
}

void Module::tie(Tensor& member, const Tensor& shared) {
  std::vector<std::pair<Module*, Tensor*>> entries;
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
  if (!shared.is_leaf() || (shared.array().is_expanded() && !shared.impl().is_state))
    throw ValueError("tie: the second tensor must be a parameter, not the result of an op");

  Tensor replaced = std::exchange(member, shared);
  const auto [owner, entry] = entries.front();
  *entry = shared;
  for (const detail::Member& each : owner->public_tensors()) {
    if (each.handle->is_same(replaced)) *each.handle = shared;
  }
  // If the caller passed a copy of the member, a module of its own goes on using the old tensor.
  replaced.zero_grad();
  replaced.set_requires_grad().register_hook([](const Tensor& /*grad*/) {
    throw TapeError(
        "backward: a gradient reached a parameter that tie() has replaced. Pass tie the module's "
        "member itself, not a copy of it or one that is tied already, before the forward pass.");
  });
}

Module::Module() : settings_(std::make_shared<Settings>()) {}
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

std::string Module::Child::prefix() const { return name + (parameter < 0 ? "." : "_"); }

Module::Settings& Module::settings() {
  if (!settings_) settings_ = std::make_shared<Settings>();
  return *settings_;
}

bool Module::is_training() const { return !settings_ || settings_->is_training; }

void Module::train(bool on) {
  require_not_moved();
  if (is_training() != on) settings().is_training = on;
  for (const Child& child : children_) child.module->train(on);
}

}  // namespace spool::nn

void spool::detail::add_distinct(std::vector<Tensor>& all, const Tensor& tensor) {
  if (std::ranges::none_of(all, [&](const Tensor& other) { return other.is_same(tensor); }))
    all.push_back(tensor);
}

void spool::detail::add_distinct(std::vector<Tensor>& all, const nn::Module& module) {
  for (const Tensor& parameter : module.parameters()) add_distinct(all, parameter);
}
