#pragma once

// What one call of a function did, op by op.

#include <spool/autograd/detail/transcriber.h>
#include <spool/core/system/detail/call_site.h>

#include <functional>
#include <string>
#include <vector>

namespace spool::detail::exporting {

using ListFunction = std::function<std::vector<Tensor>(Inputs)>;

/// A tensor of the call: an argument, a step's result, or a constant.
struct Value {
  Shape shape;
  DType dtype;
  Lod lod;
  Tensor constant = {};
  int step = -1;    ///< that made it
  int viewed = -1;  ///< the value that it is a view of
  int newer = -1;   ///< what the same tensor is after a write
};

struct Step {
  std::string op;
  CallStack stack;
  Settings settings = {};
  std::vector<size_t> inputs = {}, outputs = {};  ///< among the values
  std::string_view obstacle = {};                 ///< why it cannot be exported, after its name
};

struct Recording {
  std::vector<Value> values;  ///< the arguments first
  std::vector<Step> steps;    ///< the last one only takes the results
  Inputs arguments, results;
};

/// Says that a function cannot be exported, which is not the same as that it fails.
struct Refusal : ValueError {
  Refusal(const Step& step, std::string_view reason)
      : ValueError("onnx::save: {}{} {}", step.op, at_site(find_call_site(step.stack)), reason) {}
};

/// Calls f on copies of the arguments. It lets f change no tensor from outside.
Recording record_call(const ListFunction& f, const Inputs& arguments);

/// The first step at which the two differ in more than their numbers, or null.
const Step* find_difference(const Recording& a, const Recording& b);

}  // namespace spool::detail::exporting
