#pragma once

// The inputs of a function, at any sizes of their free axes.

#include <spool/autograd/inputs.h>

#include <string>

namespace spool::detail::exporting {

/// For each input and each of its axes, a name if the axis is free, and otherwise "". Axis 0 of a
/// ragged input stands for its outermost sequences, whose lengths are always free.
using AxisNames = std::vector<std::vector<std::string>>;

struct FreeAxis {
  std::string name;
  int64_t example;
};

class Examples {
 public:
  Examples(const Inputs& given, const AxisNames& names);

  const std::vector<FreeAxis>& axes() const { return axes_; }
  /// These take a size for each of the axes. The tensors are new.
  Inputs at(const std::vector<int64_t>& sizes) const;
  std::string describe(const std::vector<int64_t>& sizes) const;

 private:
  static constexpr int lengths = -1;  // in place of an axis
  struct Use {
    size_t input;
    int axis;
    size_t free;
  };

  size_t find_axis(const std::string& name, int64_t size);

  Inputs given_;
  std::vector<FreeAxis> axes_;
  std::vector<Use> uses_;
};

/// The first of the examples that has the LoD of example `index`.
size_t first_with_lod_of(const Inputs& examples, size_t index);

}  // namespace spool::detail::exporting
