#include <spool/autograd/detail/substitution.h>
#include <spool/core/base/names.h>
#include <spool/nn/functional_call.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/shapes/copies.h>

#include <unordered_map>

namespace spool {

Tensor detail::as_it_stands(const Tensor& x) {
  return x.defined() && x.impl().original ? with_lod(x, x.lod()) : x;
}

void detail::call_with_values(nn::Module& module, const TensorMap& values, FunctionRef<void()> f) {
  const nn::Module::Named named = module.collect(nn::Module::Kept::both);
  const TensorMap own(named.begin(), named.end());
  Inputs tensors, stand_ins;
  std::unordered_map<const void*, std::string> paths;  // by which each tensor was given
  for (const auto& [path, value] : values) {
    const auto found = own.find(path);
    if (found == own.end()) {
      std::vector<std::string> known;
      for (const auto& [each, tensor] : own) known.push_back(each);
      throw ValueError("functional_call: there is no parameter or buffer {:?}.{}", path,
                       suggest(path, known));
    }
    const Tensor& tensor = found->second;
    if (!value.defined()) throw ValueError("functional_call: {:?} is undefined", path);
    if (value.shape() != tensor.shape()) {
      throw ShapeError("functional_call: {:?} is {}, but the module's is {}", path, value.shape(),
                       tensor.shape());
    }
    const auto [first, is_new] = paths.emplace(&tensor.impl(), path);
    if (is_new) {
      tensors.push_back(tensor);
      stand_ins.push_back(value);
    } else if (const Tensor& other = values.at(first->second);
               other.array().start() != value.array().start() ||
               (!other.is_same(value) && (other.requires_grad() || value.requires_grad()))) {
      throw ValueError("functional_call: {:?} and {:?} are tied, so give only one of them",
                       first->second, path);
    }
  }
  // A forward pass may write to buffers, and so gets copies of the module's own.
  for (const Tensor& buffer : module.buffers()) {
    const auto* place =
        std::ranges::find(tensors, &buffer.impl(), [](auto& x) { return &x.impl(); });
    if (place == tensors.end()) {
      tensors.push_back(buffer);
      stand_ins.push_back(clone(buffer));
    } else if (Tensor& given = stand_ins[place - tensors.begin()];
               &given.array().storage() == &buffer.array().storage()) {
      given = clone(given);
    }
  }
  Substitution substitution(tensors);
  substitution.use(stand_ins);
  f();
}

Tensor nn::functional_call(Layer& layer, const TensorMap& values, const Tensor& x) {
  return functional_call(layer, values, [&] { return layer(x); });
}

}  // namespace spool
