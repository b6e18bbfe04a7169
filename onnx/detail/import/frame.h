#pragma once

// The values of one run of a graph, and what one node sees of them.

#include <spool/autograd/tensor.h>

#include <optional>
#include <span>
#include <vector>

namespace spool::detail::onnx::importing {

using Integers = std::vector<int64_t>;

/// No attribute and no size that an op computes with is larger, so a product of two is exact.
inline constexpr int64_t largest_setting = INT32_MAX;

/// How a graph is to run.
struct Mode {
  Device device = {};
  std::optional<DType> precision = {};  ///< takes the place of the file's floating dtypes
  bool is_training = false;

  DType dtype_for(DType dtype) const {
    return precision && is_floating(dtype) ? *precision : dtype;
  }
  Tensor converted(const Tensor& x) const;
};

/// The place of a value in a Frame.
using Slot = size_t;
/// That of an input or an output that is left out. It stays empty.
inline constexpr Slot no_value = 0;

/// Constants and shape arithmetic are *on the host*: on the CPU, and out of the sight of compile(),
/// so reading them neither waits for a device nor cuts a compiled call short. All other values are
/// *live*.
struct Frame {
  /// Makes a live copy of a value that is on the host alone.
  const Tensor& live_value(Slot slot, const Mode& mode);

  std::vector<Tensor> host, live;
};

/// A node's inputs, by their position.
class Arguments {
 public:
  Arguments(Frame& frame, std::span<const Slot> slots, const Mode& mode, bool on_host)
      : frame_(frame), slots_(slots), mode_(mode), on_host_(on_host) {}

  size_t size() const { return slots_.size(); }
  bool has(size_t index) const { return slot(index) != no_value; }
  /// Undefined if it is left out.
  Tensor operator[](size_t index) const;
  std::vector<Tensor> all() const;
  DType dtype(size_t index) const { return as_it_lies(index).dtype(); }
  const Mode& mode() const { return mode_; }

  /// Writes into an input, if that is one of the model's buffers.
  void update(size_t index, const Tensor& values) const;

  // These read the elements of an input that the node has marked as a setting. The lists are empty
  // if it is left out.
  Integers integers(size_t index) const;
  /// The same, but it refuses one beyond `largest_setting` on either side.
  Integers sizes(size_t index) const;
  std::vector<double> reals(size_t index) const;
  /// The only element.
  Scalar number(size_t index, Scalar missing = 0) const;

 private:
  Slot slot(size_t index) const { return index < size() ? slots_[index] : no_value; }
  template <class T>
  std::vector<T> elements(size_t index) const;
  const Tensor& as_it_lies(size_t index) const;

  Frame& frame_;
  std::span<const Slot> slots_;
  const Mode& mode_;
  bool on_host_;
};

/// Runs `work` on the host, off the tape.
void on_the_host(const std::function<void()>& work);

}  // namespace spool::detail::onnx::importing
