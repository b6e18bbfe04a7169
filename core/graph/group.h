#pragma once

#include <spool/core/base/function_ref.h>
#include <spool/core/graph/form.h>
#include <spool/core/graph/step.h>

#include <memory_resource>
#include <unordered_map>

namespace spool::detail::graph {

/// Steps that are being gathered into one Fused.
class Group {
 public:
  explicit Group(Device device) : device_(device) {}

  /// Takes the step in if it can run in the same pass as those before it.
  bool join(const Step& step, const Form& form);

  size_t size() const { return steps_; }
  /// The Fused step, which stores the results on the slots that are wanted.
  Step finish(FunctionRef<bool(const Slot&)> is_wanted);

 private:
  using Extent = kernels::Extent;
  using Grid = kernels::Grid;

  // Some elements of a slot, as a matrix with dense rows.
  struct Window {
    const Array* array;
    int64_t row_stride;
    Extent extent;
    bool operator==(const Window& other) const;
  };
  // What is loaded from a window, or else what a node makes for one.
  struct Value {
    Window window;
    std::optional<kernels::Fused::Node> node;
  };
  // What the group has done to a slot so far.
  struct Touch {
    uint32_t value;  // the latest
    bool written = false;
    bool mixed = false;  // through several windows
  };
  // A way to take a step in: the grid from then on, what that makes of a flat group's values, and
  // the step's own extent.
  struct Fit {
    Grid grid;
    Extent flat;
    Extent over;
  };

  bool suits_device(const Form& form) const;
  SmallVector<Fit, 8> fits_for(const Form& form) const;
  Window under(const Fit& fit, Window window) const;
  static Window window_of(const Form::Walk& walk, const Form& form, const Fit& fit);
  bool allows(const Form& form, const Fit& fit) const;
  void add(const Form& form, const Fit& fit);
  void touch(uint32_t value);
  void shorten();
  std::vector<uint32_t> order_of_nodes(const std::vector<bool>& needed) const;

  Device device_;
  Grid grid_;
  std::shared_ptr<const void> lists_;
  std::vector<Value> values_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<size_t, Touch> touches_{&memory_};
  size_t steps_ = 0;
  bool overwrites_ = false;  // some window is written after it was read or written
  std::optional<DType> floating_;
};

}  // namespace spool::detail::graph
