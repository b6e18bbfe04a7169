#pragma once

#include <spool/io/tensor_map.h>

#include <optional>
#include <set>
#include <string>

namespace spool::detail {

/// Takes entries out of a state dict and notes what is wrong with it, so that one error can list
/// every fault before anything is loaded.
class StateReader {
 public:
  explicit StateReader(const TensorMap& state) : state_(state) {}

  /// The entry, off the tape. It is undefined if it is missing or has another shape or dtype.
  Tensor tensor(const std::string& key, const Shape& shape, std::optional<DType> dtype = {});
  /// An entry of rank 0 that is finite and not negative, or else 0.
  double number(const std::string& key);
  /// An integer_entry, or else 0.
  uint64_t bits(const std::string& key);
  /// Notes a fault unless the entry is this number. `what` names it in the message.
  void expect(const std::string& key, int64_t own, std::string_view what);

  void fault(const std::string& line) { faults_ += "\n  " + line; }
  void unexpected(const std::string& key);

  /// The entries that have not been asked for.
  TensorMap rest() const;

  /// Throws if there was a fault.
  void check() const;
  /// The same, where an entry that is left over is a fault too.
  void finish();
  /// The message of check(), or of any other error, as indented lines with no heading.
  static std::string faults_in(const Error& error);

 private:
  const TensorMap& state_;
  std::set<std::string> read_;
  std::string faults_;
};

/// An int64 of rank 0. It holds a seed's 64 bits as they are.
Tensor integer_entry(uint64_t bits);

}  // namespace spool::detail
