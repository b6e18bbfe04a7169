// What a user can put around a module's forward: hooks, and transforms of its parameters.
#include <spool/autograd/guards.h>
#include <spool/autograd/saved_value.h>
#include <spool/core/system/detail/type_name.h>
#include <spool/nn/detail/module_settings.h>
#include <spool/nn/module.h>
#include <spool/ops/binary.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/views.h>

#include <algorithm>

namespace spool::nn {

int Module::add_hook(bool comes_after, HookFunction function) {
  require_not_moved();
  const int number = ++settings().hooks_added;
  hooks_.push_back({number, comes_after, std::make_shared<HookFunction>(std::move(function))});
  return number;
}

void Module::remove_hook(int number) {
  if (std::erase_if(hooks_, [&](const ForwardHook& hook) { return hook.number == number; }) == 0)
    throw ValueError("remove_hook: this module has no hook number {}", number);
}

Tensor Module::run_hooks(bool after, Tensor x, Tensor y) {
  Tensor& replaced = after ? y : x;
  for (const ForwardHook& hook : std::vector(hooks_)) {  // one may remove itself
    if (hook.comes_after != after) continue;
    if (Tensor result = (*hook.function)(x, y); result.defined()) replaced = std::move(result);
  }
  return replaced;
}

Tensor Module::call_with_hooks(const Tensor& x,
                               detail::FunctionRef<Tensor(const Tensor&)> forward) {
  require_not_moved();
  if (hooks_.empty() && transforms_ == 0) return forward(x);
  const Tensor input = hooks_.empty() ? x : run_hooks(false, x, {});
  Tensor output = forward(input);
  require_transforms_used();
  return hooks_.empty() ? output : run_hooks(true, input, output);
}

std::pair<Module*, std::string> Module::owner_of(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos) return {this, path};
  for (const auto& [own, module] : named_modules()) {
    if (own == path.substr(0, dot)) return {module, path.substr(dot + 1)};
  }
  throw ValueError("{}: there is no module {:?}", detail::short_name(typeid(*this)),
                   path.substr(0, dot));
}

void Module::rename_parameter(size_t index, const std::string& name) {
  auto& [own, tensor] = parameters_[index];
  if (const std::string label = tensor.name(); label.ends_with(own))
    tensor.set_name(label.substr(0, label.size() - own.size()) + name);
  own = name;
}

void Module::require_untied(std::string_view op, const std::string& path, const Tensor& parameter) {
  std::vector<std::pair<Module*, Tensor*>> entries;
  find_entries(parameter, entries);
  if (entries.size() > 1)
    throw ValueError("{}: {:?} is tied, and a transform would reach only one of its modules", op,
                     path);
}

void Module::attach_owned(const std::string& path, std::shared_ptr<Module> transform,
                          const std::string& suffix) {
  const auto [owner, name] = owner_of(path);
  const Tensor parameter = get_parameter(path);
  const auto entry = std::ranges::find(owner->parameters_, name, &Named::value_type::first);
  const auto index = static_cast<int>(entry - owner->parameters_.begin());
  if (entry == owner->parameters_.end() ||
      std::ranges::count(owner->children_, index, &Child::parameter) > 0)
    throw ValueError("attach: {:?} has a transform already, or belongs to one. merge() it first.",
                     path);

  require_untied("attach", path, parameter);

  std::vector<std::string> keys;
  if (!suffix.empty()) keys.push_back(name + suffix);
  for (const auto& [key, tensor] : transform->collect(Kept::both))
    keys.push_back(fmt::format("{}_{}", name, key));
  for (const std::string& key : keys) {
    if (owner->settings().names.contains(key) || std::ranges::count(keys, key) > 1)
      throw ValueError("attach: the key {:?} would be used twice", key);
  }
  if (!suffix.empty()) owner->check_name(name + suffix);

  transform->to(parameter.device());
  transform->to(detail::arithmetic_dtype(parameter.dtype()));
  transform->train(owner->is_training());
  for (const auto& [key, tensor] : transform->collect(Kept::both)) {
    if (tensor.name() == key) tensor.set_name(fmt::format("{}_{}", path, key));
  }
  owner->rename_parameter(index, name + suffix);
  owner->children_.push_back({name, std::move(transform), index});
  ++owner->transforms_;
}

void Module::merge(const std::string& path) {
  const auto [owner, name] = owner_of(path);
  const auto child = std::ranges::find(owner->children_, name, &Child::name);
  if (child == owner->children_.end() || child->parameter < 0)
    throw ValueError("merge: no transform is attached to {:?}", path);
  const NoGrad untracked;
  owner->follow_members();
  Tensor parameter = owner->parameters_[child->parameter].second;
  require_untied("merge", path, parameter);
  child->module->eval();
  Tensor merged = owner->value_of(parameter);
  if (detail::is_16_bit(parameter.dtype())) {
    merged = static_cast<Layer&>(*child->module)(cast(parameter, DType::f32));
    if (!all(equal(cast(merged, parameter.dtype()), merged)).item<bool>()) {
      detail::give_memory(parameter, cast(parameter, DType::f32).array());
    }
  }
  parameter.assign(merged);
  owner->rename_parameter(child->parameter, name);
  owner->children_.erase(child);
  --owner->transforms_;
}

Module* Module::find_transform(const Tensor& member) const {
  if (transforms_ > 0 || (member.defined() && !member.impl().is_state)) follow_members();
  if (transforms_ == 0) return nullptr;
  for (const auto& [name, module, index] : children_) {
    if (index >= 0 && parameters_[index].second.is_same(member)) return module.get();
  }
  return nullptr;
}

void Module::note_applied() { settings().has_transformed = true; }

Tensor Module::value_of(const Tensor& member) const {
  Module* transform = find_transform(member);
  if (!transform) return member;
  const Tensor value = dynamic_cast<Layer&>(*transform)(member);
  if (value.shape() != member.shape()) {
    throw ShapeError("{}: the transform of {:?} turns {} into {}; it must keep the shape",
                     detail::short_name(typeid(*this)), member.name(), member.shape(),
                     value.shape());
  }
  transform->note_applied();
  return cast(value, member.dtype());
}

Tensor Module::project_with(const Tensor& x, const Tensor& weight, const Tensor& bias,
                            bool inputs_first) const {
  if (!inputs_first && !find_transform(weight) && !find_transform(bias))
    return linear(x, weight, bias);
  const auto* update = transforms_ == 0 ? nullptr : transform_of<AdditiveTransform>(weight);
  const Tensor matrix = update ? weight : value_of(weight);
  Tensor y = linear(x, inputs_first ? transpose(matrix, 0, 1) : matrix, value_of(bias));
  return update ? y + cast(update->added_to_product(x), y.dtype()) : y;
}

void Module::require_transforms_used() const {
  for (const auto& [name, module, index] : children_) {
    if (index < 0 || module->settings().has_transformed) continue;
    throw ValueError(
        "{0}: a transform is attached to {1:?}, but forward has not used it. Read the parameter as "
        "value_of({1}).",
        detail::short_name(typeid(*this)), name);
  }
}

}  // namespace spool::nn
