#include <spool/onnx/detail/export/forms.h>

namespace spool::detail::exporting {

std::vector<Part> operands(Call& call) {
  std::vector<Part> all;
  all.reserve(call.inputs());
  for (size_t i = 0; i < call.inputs(); ++i) all.emplace_back(numeric(call.in(i, call.dtype())));
  return all;
}

const Form* find_form(const Settings& settings) {
  static const std::map<std::string_view, Form> forms = [] {
    std::map<std::string_view, Form> all;
    for (const auto family : {elementwise_forms, shape_forms, reduction_forms, layer_forms,
                              recurrent_forms, sequence_forms, signal_forms}) {
      for (const Form& form : family()) {
        for (const std::string_view name : form.ops) all.emplace(name, form);
      }
    }
    return all;
  }();
  static const Form of_formula(
      {}, [](Call& call) { return by_formula(call.formula(), operands(call)); });
  // 1 - Erf would lose the tail that erfc is for.
  using enum kernels::Formula;
  if (!settings.is_built_in || settings.formula == erfc || settings.formula == lgamma)
    return nullptr;
  if (const auto found = forms.find(settings.op); found != forms.end()) return &found->second;
  return settings.formula ? &of_formula : nullptr;
}

}  // namespace spool::detail::exporting
