#include <spool/nn/detail/state_reader.h>

#include <fmt/format.h>

namespace spool::detail {

Tensor StateReader::tensor(const std::string& key, const Shape& shape) {
  read_.insert(key);
  const auto found = state_.find(key);
  if (found == state_.end() || !found->second.defined()) {
    faults_ += fmt::format("\n  missing: {:?}", key);
  } else if (found->second.shape() != shape) {
    faults_ += fmt::format("\n  {:?} is {}, but must be {}", key, found->second.shape(), shape);
  } else {
    return found->second.detach();
  }
  return {};
}

double StateReader::number(const std::string& key) {
  constexpr double limit = 0x1p62;  // so that a count fits into int64, and can go on counting
  const Tensor entry = tensor(key, {});
  const double value = entry.defined() ? entry.item<double>() : 0;
  if (value >= 0 && value < limit) return value;
  faults_ += fmt::format("\n  {:?} is {}, but must be in [0, 2^62)", key, value);
  return 0;
}

TensorMap StateReader::rest() const {
  TensorMap unread = state_;
  for (const std::string& key : read_) unread.erase(key);
  return unread;
}

void StateReader::check() const {
  if (!faults_.empty()) throw ValueError("load_state_dict: nothing was loaded.{}", faults_);
}

void StateReader::finish() {
  for (const auto& [key, value] : rest()) faults_ += fmt::format("\n  unexpected: {:?}", key);
  check();
}

}  // namespace spool::detail
