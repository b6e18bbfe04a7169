#pragma once

// The table from ONNX's ops to spool's.

#include <spool/onnx/detail/import/binding.h>

#include <functional>

namespace spool::detail::onnx::importing {

/// The table knows what each op means up to this opset. A later one may have changed that.
inline constexpr int newest_opset = 27;

/// A node's outputs: one tensor, or a list.
struct Results {
  Results(Tensor only) : tensors{std::move(only)} {}
  Results(std::vector<Tensor> several) : tensors(std::move(several)) {}
  Results(std::initializer_list<Tensor> several) : tensors(several) {}

  std::vector<Tensor> tensors;
};

/// Runs one node.
using Action = std::function<Results(const Arguments&)>;
/// Reads a node's attributes, by the rule of its opset, and gives what runs it.
using Rule = std::function<Action(Binding&)>;

inline constexpr size_t many = SIZE_MAX;

struct Arity {
  size_t least, most = least;  ///< inputs
  size_t outputs = 1;          ///< at most
};

struct Entry {
  std::string_view op;
  Arity arity;
  Rule rule;
  std::string_view limits = {};  ///< what is refused, for the manual
};
using Entries = std::vector<Entry>;

/// The rules of ops without attributes.
Rule plain(Action action);
Entry unary(std::string_view op, Tensor (*function)(const Tensor&));

Entries elementwise_entries();
Entries activation_entries();
Entries shape_entries();
Entries factory_entries();
Entries indexing_entries();
Entries reduction_entries();
Entries product_entries();
Entries convolution_entries();
Entries pooling_entries();
Entries resampling_entries();
Entries normalization_entries();
Entries recurrent_entries();
Entries attention_entries();
Entries loss_entries();
Entries signal_entries();

struct Family {
  std::string_view title;
  Entries entries;
};
const std::vector<Family>& families();

/// Null if the table has no such op.
const Entry* find_entry(std::string_view op);

}  // namespace spool::detail::onnx::importing
