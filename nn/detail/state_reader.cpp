#include <spool/core/kernels/primitives/copy.h>
#include <spool/nn/detail/state_reader.h>

#include <fmt/format.h>

namespace spool::detail {
namespace {

constexpr std::string_view state_faults_heading = "load_state_dict: nothing was loaded.";

}  // namespace

Tensor StateReader::tensor(const std::string& key, const Shape& shape, std::optional<DType> dtype) {
  read_.insert(key);
  const auto found = state_.find(key);
  if (found == state_.end() || !found->second.defined()) {
    fault(fmt::format("missing: {:?}", key));
  } else if (found->second.shape() != shape) {
    fault(fmt::format("{:?} is {}, but must be {}", key, found->second.shape(), shape));
  } else if (dtype && found->second.dtype() != *dtype) {
    fault(fmt::format("{:?} is {}, but must be {}", key, found->second.dtype(), *dtype));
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
  fault(fmt::format("{:?} is {}, but must be in [0, 2^62)", key, value));
  return 0;
}

uint64_t StateReader::bits(const std::string& key) {
  const Tensor entry = tensor(key, {}, DType::i64);
  return entry.defined() ? entry.item<int64_t>() : 0;
}

void StateReader::expect(const std::string& key, int64_t own, std::string_view what) {
  const Tensor entry = tensor(key, {}, DType::i64);
  if (entry.defined() && entry.item<int64_t>() != own)
    fault(fmt::format("{} was {} when saved, but is {} here", what, entry.item<int64_t>(), own));
}

void StateReader::unexpected(const std::string& key) {
  fault(fmt::format("unexpected: {:?}", key));
}

TensorMap StateReader::rest() const {
  TensorMap unread = state_;
  for (const std::string& key : read_) unread.erase(key);
  return unread;
}

void StateReader::check() const {
  if (!faults_.empty()) throw ValueError("{}{}", state_faults_heading, faults_);
}

void StateReader::finish() {
  for (const auto& [key, value] : rest()) unexpected(key);
  check();
}

std::string StateReader::faults_in(const Error& error) {
  const std::string message = error.what();
  return message.starts_with(state_faults_heading) ? message.substr(state_faults_heading.size())
                                                   : "\n  " + message;
}

Tensor integer_entry(uint64_t bits) {
  return Tensor(kernels::number(static_cast<int64_t>(bits), DType::i64));
}

}  // namespace spool::detail
