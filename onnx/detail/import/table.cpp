#include <spool/onnx/detail/import/table.h>

namespace spool::detail::onnx::importing {

Rule plain(Action action) {
  return [action = std::move(action)](Binding& /*node*/) { return action; };
}

Entry unary(std::string_view op, Tensor (*function)(const Tensor&)) {
  return {op, {1}, plain([=](const Arguments& in) { return function(in[0]); })};
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"Arithmetic and logic", elementwise_entries()},
      {"Activations", activation_entries()},
      {"Shapes", shape_entries()},
      {"Constants and draws", factory_entries()},
      {"Indexing", indexing_entries()},
      {"Reductions", reduction_entries()},
      {"Products", product_entries()},
      {"Convolution", convolution_entries()},
      {"Pooling", pooling_entries()},
      {"Resampling", resampling_entries()},
      {"Normalization", normalization_entries()},
      {"Recurrence", recurrent_entries()},
      {"Attention", attention_entries()},
      {"Losses", loss_entries()},
      {"Signals", signal_entries()},
  };
  return all;
}

const Entry* find_entry(std::string_view op) {
  for (const Family& family : families()) {
    for (const Entry& entry : family.entries) {
      if (entry.op == op) return &entry;
    }
  }
  return nullptr;
}

}  // namespace spool::detail::onnx::importing
