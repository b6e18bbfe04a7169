#include <spool/models/detail/architectures.h>
#include <spool/models/text_encoder.h>

namespace spool::models {

detail::TextArchitecture& TextEncoder::architecture() const {
  require_not_moved();
  return *architecture_;
}

int64_t TextEncoder::context() const { return architecture().context; }
int64_t TextEncoder::width() const { return architecture().width; }

Tensor TextEncoder::forward(const Tensor& ids) {
  detail::TextArchitecture& own = architecture();
  Tensor states = own.hidden_states(own.prepare("TextEncoder", ids));
  return ids.lod().empty() ? clone(with_lod(states, {})) : states;
}

TextEncoder load_text_encoder(const std::filesystem::path& folder, ModelOptions options) {
  TextEncoder model;
  detail::Assembly assembly("load_text_encoder", folder, options, model, {"bert"});
  model.architecture_ = make_bert(assembly);
  assembly.finish();
  return model;
}

}  // namespace spool::models
