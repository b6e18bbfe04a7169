#pragma once

#include <spool/onnx/detail/graph.h>
#include <spool/onnx/detail/import/frame.h>

#include <set>

namespace spool::detail::onnx::importing {

/// What an op does with an input.
enum class Use : uint8_t {
  values,
  setting,    ///< reads its elements as numbers, so it is best worked out on the host
  form,       ///< looks at its shape and dtype alone
  statistic,  ///< computes with it, but it is not to be trained
};

/// A node while it is loaded. Through this, an op's rule reads the attributes and says how it uses
/// the inputs. Nothing here throws: what is wrong goes on a list, and the rule gets a harmless
/// value, so that loading can report all of a file's troubles at once.
class Binding {
 public:
  struct Input {
    std::string name;     ///< empty if it is left out, or was an attribute
    Tensor literal = {};  ///< the value of that attribute
    Use use = Use::values;
    bool is_scalar_constant = false;
  };

  Binding(const GraphNode& node, int opset);

  int opset() const { return opset_; }
  bool has(std::string_view attribute) const { return node_.attributes.contains(attribute); }
  bool has_input(size_t index) const;
  bool has_output(size_t index) const;
  size_t output_count() const { return node_.outputs.size(); }

  // An attribute that has no value for when it is `missing` must be there. Integers must lie within
  // `largest_setting`.
  int64_t integer(std::string_view name, std::optional<int64_t> missing = {},
                  int64_t least = -largest_setting);
  int axis(std::optional<int64_t> missing = {}) {
    return static_cast<int>(integer("axis", missing));
  }
  bool flag(std::string_view name, bool missing = false) { return integer(name, missing) != 0; }
  double real(std::string_view name, float missing);
  std::string text(std::string_view name);
  /// One of the words, and the first if it is missing.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> words);
  // These are empty if it is missing.
  Integers integers(std::string_view name, int64_t least = -largest_setting);
  std::vector<std::string> texts(std::string_view name);
  std::optional<DType> dtype(std::string_view name);
  /// A tensor, a number or a list of numbers.
  Tensor tensor(std::string_view name);
  /// For an attribute that can make no difference to the result.
  void pass_over(std::string_view name) { read_.emplace(name); }

  /// Has the attribute come as this input, so that it lies on the model's device.
  void as_input(size_t index, std::string_view name);
  /// Before the opset `since`, this input was an attribute.
  void was_attribute(size_t index, std::string_view name, int since);
  void mark(Use use, std::initializer_list<size_t> indices);
  /// was_attribute() and mark(), for a setting.
  void setting(size_t index, std::string_view name, int since);
  void require(std::string_view attribute);
  void require_input(size_t index);
  void require_opset(int first);
  /// `what` follows the op's name, as in "with three directions".
  void refuse(std::string what) { troubles_.push_back(std::move(what)); }

  /// All that was refused, and the attributes that nothing has read.
  std::vector<std::string> troubles() const;

  std::vector<Input> inputs;
  bool draws = false;  ///< whether equal inputs may give other results
  Tensor constant;     ///< the result, where the attributes alone give it

 private:
  template <class T>
  const T* find(std::string_view name);
  int64_t in_range(std::string_view name, int64_t value, int64_t least);

  const GraphNode& node_;
  int opset_;
  std::set<std::string, std::less<>> read_;
  std::vector<std::string> troubles_;
};

}  // namespace spool::detail::onnx::importing
