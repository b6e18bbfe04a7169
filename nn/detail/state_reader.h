#pragma once

#include <spool/io/tensor_map.h>

#include <set>
#include <string>

namespace spool::detail {

/// Takes entries out of a state dict and notes what is wrong with it, so that one error can list
/// every fault before anything is loaded.
class StateReader {
 public:
  explicit StateReader(const TensorMap& state) : state_(state) {}

  /// The entry, off the tape. It is undefined if it is missing or has another shape.
  Tensor tensor(const std::string& key, const Shape& shape);
  /// An entry of rank 0 that is finite and not negative, or else 0.
  double number(const std::string& key);

  /// The entries that have not been asked for.
  TensorMap rest() const;

  /// Throws if there was a fault.
  void check() const;
  /// The same, where an entry that is left over is a fault too.
  void finish();

 private:
  const TensorMap& state_;
  std::set<std::string> read_;
  std::string faults_;
};

}  // namespace spool::detail
