#pragma once

// The one way in which ops write in place.

#include <spool/autograd/tensor.h>
#include <spool/core/kernels/primitives/formula.h>

#include <optional>

namespace spool::detail {

/// How a write combines its values with the target's, and where.
struct WriteOptions {
  std::optional<kernels::Formula> formula = {};  ///< none replaces them; only `add` can be recorded
  Tensor indices = {};                           ///< a checked int64 list, of slices along `axis`
  int axis = 0;
};

/// Writes into a target that has passed check_writable, and records that if it has to be. The
/// values broadcast to the places. With a formula or indices, they have the target's dtype and
/// device.
void write(std::string_view op, const Tensor& target, const Tensor& values,
           const WriteOptions& options = {});

/// Adds to a sum of gradients, which may be blank.
inline void add_gradient(const Tensor& total, const Tensor& grad, bool is_blank) {
  write("backward", total, grad, is_blank ? WriteOptions() : WriteOptions{kernels::Formula::add});
}

/// The gradient of a look-up of slices, as the first input's.
Tensor gradient_of_look_up(int axis, const Tensor& indices, const Tensor& grad);

/// Refuses a compound assignment that would have to be recorded on a leaf that trains.
void require_no_leaf(std::string_view op, const Tensor& target);

/// The way back from a copy that subscripts have picked, for the statement in which they stand.
class Pick : public Counted {
 public:
  /// Writes or adds at the places that were picked, and returns what they then hold.
  virtual Tensor write_back(std::string_view op, const Tensor& values, bool adds) const = 0;
};

}  // namespace spool::detail
