#pragma once

#include <spool/ops/shapes/subscripts.h>

#include <tuple>
#include <vector>

namespace spool::detail {

/// One step from a tensor to a view of it.
struct Cut {
  enum class Kind : uint8_t { index, range, added };
  Kind kind;
  int axis;
  int64_t start = 0, stop = 0, step = 1;

  friend auto attributes(const Cut& x) { return std::tie(x.kind, x.axis, x.start, x.stop, x.step); }
};
Tensor cut_out(Tensor x, std::span<const Cut> cuts);

/// A list of subscripts, checked against a shape and taken apart. Its cuts give a *window*, of
/// which some axes are then reversed, and others are picked from by its tensors.
class Selection {
 public:
  Selection(std::string_view op, const Shape& shape, std::span<const Subscript> subscripts);

  /// A tensor of ids or a mask, and the window's first axis that it covers.
  struct Picker {
    Tensor tensor;
    int axis;
    int source_axis;

    bool is_mask() const { return tensor.dtype() == DType::boolean; }
    int span() const { return is_mask() ? tensor.rank() : 1; }
  };

  std::span<const Cut> cuts() const { return {cuts_.data(), cuts_.size()}; }
  const std::vector<int>& reversed() const { return reversed_; }
  const std::vector<Picker>& pickers() const { return pickers_; }

  /// Where the pickers' shape goes, among the window's other axes.
  int place() const { return place_; }
  /// The order of a window's axes in which those that are picked from lie together, at place().
  std::vector<int> gathering_order(int rank) const;
  /// The count of those axes.
  int picked_rank() const;
  /// The int64 places that are picked, in those axes taken as one.
  Tensor places() const;

 private:
  void add_index(int64_t index);
  void add_slice(const Slice& slice);
  void add_axis();
  void add_picker(const Tensor& tensor);
  void pass_over(int axes);
  int count_covered(std::span<const Subscript> subscripts) const;

  std::string_view op_;
  Shape shape_;
  int source_axis_ = 0;  ///< the next one of the shape
  int axis_ = 0;         ///< the same in the window
  int place_ = 0;
  SmallVector<Cut, 4> cuts_;
  std::vector<int> reversed_;
  std::vector<Picker> pickers_;
};

}  // namespace spool::detail
