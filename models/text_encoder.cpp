#include <spool/models/detail/architectures.h>
#include <spool/models/text_encoder.h>

namespace spool::models {

TextArchitecture& TextEncoder::architecture() const {
  require_not_moved();
  return *architecture_;
}

int64_t TextEncoder::context() const { return architecture().context; }
int64_t TextEncoder::width() const { return architecture().width; }

Tensor TextEncoder::forward(const Tensor& ids) {
  TextArchitecture& own = architecture();
  Tensor states = own.hidden_states(own.prepare("TextEncoder", ids));
  return ids.lod().empty() ? clone(with_lod(states, {})) : states;
}

TextEncoder load_text_encoder(const std::filesystem::path& folder, ModelOptions options) {
  TextEncoder model;
  Assembly assembly("load_text_encoder", folder, options, model, "FEATURE_EXTRACTION",
                    detail::encoder_types());
  model.architecture_ = detail::make_encoder(assembly);
  assembly.finish();
  return model;
}

}  // namespace spool::models
