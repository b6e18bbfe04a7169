#include <spool/nn/module.h>
#include <spool/ops/copies.h>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace spool::nn {

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw ValueError("Module: {:?} cannot be a name: it must not be empty or have a dot", name);
  }
  const auto taken = [&](const auto& entry) { return entry.first == name; };
  if (std::ranges::any_of(parameters_, taken) || std::ranges::any_of(buffers_, taken) ||
      std::ranges::any_of(children_, taken)) {
    throw ValueError("Module: the name {:?} is used twice", name);
  }
}

void Module::adopt(std::string name, std::unique_ptr<Module> child) {
  check_name(name);
  children_.emplace_back(std::move(name), std::move(child));
}

Tensor Module::parameter(std::string name, Tensor initial) {
  check_name(name);
  if (!initial.is_leaf()) initial = initial.detach();
  parameters_.emplace_back(std::move(name), initial.set_requires_grad());
  return initial;
}

Tensor Module::buffer(std::string name, const Tensor& initial) {
  check_name(name);
  return buffers_.emplace_back(std::move(name), initial.detach()).second;
}

void Module::collect(const std::string& prefix, bool with_buffers, Named& all) const {
  for (const auto& [name, tensor] : parameters_) all.emplace_back(prefix + name, tensor);
  if (with_buffers) {
    for (const auto& [name, tensor] : buffers_) all.emplace_back(prefix + name, tensor);
  }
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

TensorMap Module::state_dict() const {
  Named all;
  collect("", true, all);
  TensorMap state;
  for (const auto& [name, tensor] : all) state.emplace(name, tensor.detach());
  return state;
}

void Module::load_state_dict(const TensorMap& state) {
  TensorMap own = state_dict();
  std::string faults;
  for (const auto& [name, tensor] : own) {
    const auto found = state.find(name);
    if (found == state.end() || !found->second.defined()) {
      faults += fmt::format("\n  missing: {:?}", name);
    } else if (found->second.shape() != tensor.shape()) {
      faults += fmt::format("\n  {:?} is {}, but must be {}", name, found->second.shape(),
                            tensor.shape());
    }
  }
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) faults += fmt::format("\n  unexpected: {:?}", name);
  }
  if (!faults.empty()) throw ValueError("load_state_dict: nothing was loaded.{}", faults);
  for (auto& [name, tensor] : own) tensor.assign(state.at(name));
}

void Module::to(DType dtype) {
  if (!is_floating(dtype)) throw DTypeError("Module::to: the dtype is {}, not floating", dtype);
  Named all;
  collect("", true, all);
  for (auto& [name, tensor] : all) {
    if (!is_floating(tensor.dtype()) || tensor.dtype() == dtype) continue;
    const Tensor grad = tensor.grad();
    tensor.impl().array = cast(tensor.detach(), dtype).array();
    if (grad.defined()) tensor.set_grad(cast(grad.detach(), dtype));
  }
}

void Module::zero_grad() {
  for (Tensor& tensor : parameters()) tensor.zero_grad();
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& [name, child] : children_) child->train(on);
}

}  // namespace spool::nn
