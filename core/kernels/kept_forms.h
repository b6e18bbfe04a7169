#pragma once

#include <spool/core/array.h>
#include <spool/core/base/function_ref.h>

#include <memory>
#include <mutex>
#include <vector>

namespace spool::detail {

/// What the CPU's kernels have made of one storage's elements, such as a weight's packed panels.
/// It lasts until the storage is written to, or the last program that reads it is dropped.
class KeptForms {
 public:
  enum class Kind : uint8_t { panels, patch_panels, winograd_panels, is_masked };

  /// All who ask for one storage's share them.
  static std::shared_ptr<KeptForms> of(Storage& storage);
  explicit KeptForms(Storage& storage) : storage_(Ref<Storage>::share(storage)) {}
  ~KeptForms();

  static bool are_kept_for(const Array& x);
  /// What `make` gives, or gave for the same window. That is an array with memory of its own.
  static Array find_or_make(const Array& x, Kind kind, FunctionRef<Array()> make);

 private:
  using Key = SmallVector<int64_t, 20>;

  Ref<Storage> storage_;
  std::mutex mutex_;
  uint64_t version_ = 0;
  std::vector<std::pair<Key, Array>> forms_;
};

}  // namespace spool::detail
