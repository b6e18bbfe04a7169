#include <spool/models/detail/architectures.h>

#include <mutex>

namespace spool {
namespace {

struct Registered {
  bool is_language_model;
  std::function<std::shared_ptr<models::TextArchitecture>(models::Assembly&)> make;
};

std::mutex architectures_mutex;

std::map<std::string, Registered>& architectures() {
  static std::map<std::string, Registered> all = {
      {"bert", {false, detail::make_bert}},    {"distilbert", {false, detail::make_bert}},
      {"roberta", {false, detail::make_bert}}, {"gpt2", {true, detail::make_gpt2}},
      {"llama", {true, detail::make_llama}},   {"qwen2", {true, detail::make_llama}}};
  return all;
}

void add_architecture(const std::string& type, const Registered& entry) {
  const std::scoped_lock lock(architectures_mutex);
  if (type.empty() || !architectures().emplace(type, entry).second)
    throw ValueError("the model type {:?} is empty, or registered already", type);
}

std::vector<std::string> registered_types(bool of_language_models) {
  const std::scoped_lock lock(architectures_mutex);
  std::vector<std::string> types;
  for (const auto& [type, entry] : architectures()) {
    if (entry.is_language_model == of_language_models) types.push_back(type);
  }
  return types;
}

}  // namespace

void models::register_encoder(const std::string& model_type,
                              std::function<std::shared_ptr<TextArchitecture>(Assembly&)> make) {
  add_architecture(model_type, {false, std::move(make)});
}

void models::register_language_model(
    const std::string& model_type,
    std::function<std::shared_ptr<LanguageArchitecture>(Assembly&)> make) {
  add_architecture(model_type, {true, std::move(make)});
}

std::vector<std::string> detail::encoder_types() { return registered_types(false); }
std::vector<std::string> detail::language_model_types() { return registered_types(true); }

std::shared_ptr<models::TextArchitecture> detail::make_encoder(Assembly& assembly) {
  const std::string type = assembly.config()["model_type"].text();
  std::unique_lock lock(architectures_mutex);
  const Registered& entry = architectures().at(type);
  lock.unlock();
  auto made = entry.make(assembly);
  if (!made || made->width < 1 || made->context < 1)
    throw ValueError(
        "the architecture for {:?} has to set its layers, width, vocabulary and context", type);
  return made;
}

std::shared_ptr<models::LanguageArchitecture> detail::make_language_model(Assembly& assembly) {
  auto made = std::static_pointer_cast<LanguageArchitecture>(make_encoder(assembly));
  if (!made->embedding) throw ValueError("a language model's architecture has to call add_head");
  return made;
}

}  // namespace spool
