#include <spool/nn/module.h>

#include <algorithm>
#include <unordered_set>

namespace spool::nn {

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw ValueError("Module: {:?} cannot be a name: it must not be empty or have a dot", name);
  }
  const auto taken = [&](const auto& entry) { return entry.first == name; };
  if (std::ranges::any_of(parameters_, taken) || std::ranges::any_of(children_, taken)) {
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

void Module::collect(const std::string& prefix, Named& all) const {
  for (const auto& [name, tensor] : parameters_) all.emplace_back(prefix + name, tensor);
  for (const auto& [name, child] : children_) child->collect(prefix + name + ".", all);
}

Module::Named Module::named_parameters() const {
  Named all;
  collect("", all);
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
  collect("", all);
  TensorMap state;
  for (const auto& [name, tensor] : all) state.emplace(name, tensor.detach());
  return state;
}

void Module::zero_grad() {
  for (Tensor& tensor : parameters()) tensor.zero_grad();
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& [name, child] : children_) child->train(on);
}

}  // namespace spool::nn
