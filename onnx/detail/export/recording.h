#pragma once

// What one call of a function did, op by op.

#include <spool/autograd/detail/listener.h>
#include <spool/core/system/detail/call_site.h>
#include <spool/onnx/detail/export/pending.h>

#include <functional>
#include <set>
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
  Settings settings;
  CallStack stack;
  std::vector<size_t> inputs = {}, outputs = {};  ///< among the values
  std::string_view obstacle = {};                 ///< why it cannot be exported, after its name
};

struct Recording {
  std::vector<Value> values;  ///< the arguments first
  std::vector<Step> steps;    ///< the last one only takes the results
};

/// Says that a function cannot be exported, which is not the same as that it fails.
struct Refusal : ValueError {
  Refusal(const Step& step, std::string_view reason)
      : ValueError("onnx::save: {}{} {}", step.settings.op, at_site(find_call_site(step.stack)),
                   reason) {}
};

/// Ends a call that has gone past `Tracing::most_work`.
struct TooMuchWork {};

struct Tracing {
  bool has_lines = true;  ///< which takes ten times as long
  /// If not, what f keeps of the results that follow its arguments gets no values.
  bool computes_what_is_kept = false;
  int64_t most_work = INT64_MAX;
};

/// Calls one function, and computes only what the host asks for. It lets the function change no
/// tensor from outside, and use none that follows the arguments of an earlier call.
class CallRecorder {
 public:
  explicit CallRecorder(const ListFunction& f) : f_(f) {}

  Recording record(FunctionRef<Inputs()> make_arguments, const Tracing& options);
  /// What the latest call has cost: its launches, and the elements that it has made on the host.
  int64_t work() const { return work_; }

 private:
  class Exporter;

  const ListFunction& f_;
  Pending pending_;
  std::set<uint32_t> kept_;      // the marks of storages that followed some call's arguments
  std::set<std::string> names_;  // of ops without a form, which may have been their Operators' own
  int64_t work_ = 0;
};

/// The first step at which the two differ in more than their numbers, or null.
const Step* find_difference(const Recording& a, const Recording& b);

}  // namespace spool::detail::exporting
