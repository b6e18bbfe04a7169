#pragma once

// Writing an ONNX graph as formulas: each function here adds nodes, and returns their result.

#include <spool/onnx/detail/graph.h>

#include <map>
#include <optional>
#include <set>

namespace spool::detail::exporting {

using onnx::Attributes;
using Ints = std::vector<int64_t>;

inline constexpr int opset = 18;

class Builder;

/// A tensor of the graph. One without a builder is an optional input that is left out.
struct Term {
  Builder* builder = nullptr;
  std::string name = {};
  DType dtype = DType::f32;
};

/// A node's input. A number gets the dtype of the first Term beside it, and a list is int64.
class Part {
 public:
  Part(Term term) : value(std::move(term)) {}
  Part(Ints list) : value(std::move(list)) {}
  Part(std::convertible_to<Scalar> auto number) : value(Scalar(number)) {}

  std::variant<Term, Ints, Scalar> value;
};

class Builder {
 public:
  /// Takes a name for an input or an output. Refuses one that is empty or taken.
  void reserve(const std::string& name);
  /// The nodes from now on get names that start with this.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }

  /// The same node twice is added once.
  std::vector<Term> add(onnx::GraphNode node, DType dtype, size_t outputs = 1);
  Term constant(const Tensor& value);
  Term number(Scalar value, DType dtype = DType::i64);
  Term list(const Ints& values);
  /// Under `name`, or if that is taken, with a number after it.
  Term initializer(const std::string& name, const Tensor& value);

  /// The graph, without the nodes and initializers that no output needs.
  onnx::Graph finish(std::vector<onnx::Port> inputs, std::vector<onnx::Port> outputs,
                     const std::vector<Term>& results);

 private:
  std::string fresh_name(const std::string& wish);

  onnx::Graph graph_;
  std::string prefix_;
  std::set<std::string> names_;
  std::map<std::string, int> repeats_;
  std::map<std::string, std::vector<std::string>> known_;  // nodes' outputs, by what the nodes say
};

/// The same for two graphs of one function only if they do and promise the same.
std::string meaning_of(const onnx::Graph& graph);

/// The part as a Term, with the dtype of `model` if it is a number.
Term beside(const Term& model, const Part& part);

/// At least one input is a Term. The first gives its dtype to the results.
std::vector<Term> nodes(std::string_view op, const std::vector<Part>& inputs, size_t outputs,
                        Attributes attributes = {});
Term node(std::string_view op, const std::vector<Part>& inputs, Attributes attributes = {});
/// For the result of a node whose dtype is not its input's.
Term typed(Term term, DType dtype);

Term operator+(const Part& a, const Part& b);
Term operator-(const Part& a, const Part& b);
Term operator*(const Part& a, const Part& b);
/// Integers are rounded towards 0.
Term operator/(const Part& a, const Part& b);
Term operator<(const Part& a, const Part& b);
Term operator>(const Part& a, const Part& b);
Term is_equal(const Part& a, const Part& b);
Term choice(const Term& condition, const Part& a, const Part& b);

int64_t element_type(DType dtype);
Term as(const Term& x, DType dtype);
/// bool and uint8 as int32, since ONNX or its runtimes lack most arithmetic on them.
Term numeric(const Term& x);

inline constexpr int64_t to_end = INT64_MAX;

// A size is int64 and has rank 0. A shape is a list of sizes.
Term size_of(const Term& x, int64_t axis);
Term shape_of(const Term& x, int64_t first_axis = 0, int64_t end_axis = to_end);
Term list_of(const std::vector<Part>& sizes);
Term joined(const std::vector<Part>& parts, int64_t axis = 0);
Term filled(const Term& shape, Scalar value, DType dtype);
/// 0, 1, ... up to `count`.
Term up_to(const Term& count);

Term reshaped(const Term& x, const Part& shape);
Term unsqueezed(const Term& x, const Ints& axes);
Term squeezed(const Term& x, const Ints& axes);
/// A list with axes of size 1 around it, so that it lies along one axis of `rank`.
Term along(const Term& list, int axis, int rank);
Term sliced(const Term& x, int64_t axis, int64_t start, int64_t stop);
Term taken(const Term& x, const Part& indices, int64_t axis = 0);
/// `reduction` is "none", "add", "min" or "max".
Term scattered(const Term& x, const Term& indices, const Term& values, std::string reduction,
               int64_t axis = 0);
/// With no axes, it is x.
Term reduced(std::string_view op, const Term& x, const Ints& axes, bool keepdims);

}  // namespace spool::detail::exporting
