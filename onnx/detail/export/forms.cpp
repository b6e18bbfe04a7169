#include <spool/onnx/detail/export/forms.h>

namespace spool::detail::exporting {

const Form* find_form(std::string_view op) {
  static const std::map<std::string_view, Form> forms = [] {
    std::map<std::string_view, Form> all;
    for (const auto family : {elementwise_forms, shape_forms, reduction_forms, layer_forms,
                              recurrent_forms, sequence_forms}) {
      for (const Form& form : family()) {
        for (const std::string_view name : form.ops) all.emplace(name, form);
      }
    }
    return all;
  }();
  const auto found = forms.find(op);
  return found == forms.end() ? nullptr : &found->second;
}

}  // namespace spool::detail::exporting
