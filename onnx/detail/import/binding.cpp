#include <spool/onnx/detail/import/binding.h>
#include <spool/onnx/detail/wire/element_type.h>
#include <spool/ops/shapes/factories.h>

namespace spool::detail::onnx::importing {

Binding::Binding(const GraphNode& node, int opset) : node_(node), opset_(opset) {
  for (const std::string& name : node.inputs) inputs.push_back({name});
}

bool Binding::has_input(size_t index) const {
  return index < inputs.size() && (!inputs[index].name.empty() || inputs[index].literal.defined());
}

bool Binding::has_output(size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

template <class T>
const T* Binding::find(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  pass_over(name);
  const T* value = std::get_if<T>(&found->second);
  if (!value) {
    const auto* opaque = std::get_if<Opaque>(&found->second);
    refuse(fmt::format("with {} as its attribute {:?}",
                       opaque ? opaque->kind : "a value of the wrong type", name));
  }
  return value;
}

int64_t Binding::in_range(std::string_view name, int64_t value, int64_t least) {
  if (value >= least && value <= largest_setting) return value;
  refuse(fmt::format("with {} in its attribute {:?}", value, name));
  return std::max<int64_t>(least, 0);
}

int64_t Binding::integer(std::string_view name, std::optional<int64_t> missing, int64_t least) {
  if (!missing) require(name);
  const auto* value = find<int64_t>(name);
  return value ? in_range(name, *value, least) : missing.value_or(0);
}

double Binding::real(std::string_view name, float missing) {
  const auto* value = find<float>(name);
  return value ? *value : missing;
}

std::string Binding::text(std::string_view name) {
  require(name);
  const auto* value = find<std::string>(name);
  return value ? *value : "";
}

std::string Binding::choice(std::string_view name, std::initializer_list<std::string_view> words) {
  const auto* value = find<std::string>(name);
  if (value && std::ranges::find(words, *value) != words.end()) return *value;
  if (value) refuse(fmt::format("with {:?} as its attribute {:?}", *value, name));
  return std::string(*words.begin());
}

Integers Binding::integers(std::string_view name, int64_t least) {
  const auto* found = find<Integers>(name);
  Integers values = found ? *found : Integers();
  for (int64_t& value : values) value = in_range(name, value, least);
  return values;
}

std::vector<std::string> Binding::texts(std::string_view name) {
  const auto* values = find<std::vector<std::string>>(name);
  return values ? *values : std::vector<std::string>();
}

std::optional<DType> Binding::dtype(std::string_view name) {
  const auto* code = find<int64_t>(name);
  if (!code) return std::nullopt;
  // A wider integer would not wrap around as the file's own does.
  const ElementType type = element_type(*code);
  if (type.encoding && to_string(type.encoding->dtype) == type.name) return type.encoding->dtype;
  refuse(fmt::format("with {} as its attribute {:?}", type.name, name));
  return std::nullopt;
}

Tensor Binding::tensor(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return {};
  pass_over(name);
  const Attribute& held = found->second;
  const UseDevice cpu{Device()};
  if (const auto* value = std::get_if<int64_t>(&held)) return full({}, *value, DType::i64);
  if (const auto* value = std::get_if<float>(&held)) return full({}, *value);
  if (const auto* values = std::get_if<Integers>(&held)) return from_vector(*values);
  if (const auto* values = std::get_if<std::vector<float>>(&held)) return from_vector(*values);
  const auto* value = find<Tensor>(name);
  return value ? *value : Tensor();
}

void Binding::as_input(size_t index, std::string_view name) {
  inputs.resize(std::max(inputs.size(), index + 1));
  inputs[index] = {"", tensor(name)};
}

void Binding::was_attribute(size_t index, std::string_view name, int since) {
  if (opset_ >= since) return;
  if (has_input(index)) refuse(fmt::format("with an input {} before opset {}", index, since));
  as_input(index, name);
}

void Binding::mark(Use use, std::initializer_list<size_t> indices) {
  for (const size_t index : indices) {
    if (index < inputs.size()) inputs[index].use = use;
  }
}

void Binding::setting(size_t index, std::string_view name, int since) {
  was_attribute(index, name, since);
  mark(Use::setting, {index});
}

void Binding::require(std::string_view attribute) {
  if (!has(attribute)) refuse(fmt::format("without its attribute {:?}", attribute));
}

void Binding::require_input(size_t index) {
  if (!has_input(index)) refuse(fmt::format("without its input {}", index));
}

void Binding::require_opset(int first) {
  if (opset_ < first) refuse(fmt::format("before opset {}", first));
}

std::vector<std::string> Binding::troubles() const {
  std::vector<std::string> all = troubles_;
  for (const auto& [name, value] : node_.attributes) {
    if (!read_.contains(name)) all.push_back(fmt::format("with the attribute {:?}", name));
  }
  return all;
}

}  // namespace spool::detail::onnx::importing
