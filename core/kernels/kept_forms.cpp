#include <spool/core/kernels/kept_forms.h>
#include <spool/core/system/processor.h>

#include <algorithm>
#include <unordered_map>

namespace spool::detail {
namespace {

struct FormsByStorage {
  std::mutex mutex;
  std::unordered_map<const Storage*, std::weak_ptr<KeptForms>> entries;
};

// Never destroyed, since a compiled function may be static too.
FormsByStorage& forms_by_storage() {
  static auto* const all = new FormsByStorage;
  return *all;
}

}  // namespace

std::shared_ptr<KeptForms> KeptForms::of(Storage& storage) {
  auto& [mutex, entries] = forms_by_storage();
  const std::scoped_lock lock(mutex);
  std::shared_ptr<KeptForms> forms = entries[&storage].lock();
  if (!forms) entries[&storage] = forms = std::make_shared<KeptForms>(storage);
  return forms;
}

KeptForms::~KeptForms() {
  auto& [mutex, entries] = forms_by_storage();
  const std::scoped_lock lock(mutex);
  const auto found = entries.find(storage_.get());
  if (found != entries.end() && found->second.expired()) entries.erase(found);
}

bool KeptForms::are_kept_for(const Array& x) {
  const KeptForms* forms = x.storage().kept_forms();
  return forms && !forms->storage_->may_change_unseen();
}

Array KeptForms::find_or_make(const Array& x, Kind kind, FunctionRef<Array()> make) {
  if (!are_kept_for(x)) return make();
  Key key = {static_cast<int64_t>(kind), instruction_set_number(), static_cast<int64_t>(x.dtype()),
             x.offset()};
  key.append(x.shape());
  key.append(x.strides());

  KeptForms& own = *x.storage().kept_forms();
  std::unique_lock lock(own.mutex_);
  const uint64_t version = own.storage_->version();
  if (std::exchange(own.version_, version) != version) own.forms_.clear();
  const auto found = std::ranges::find(own.forms_, key, &std::pair<Key, Array>::first);
  if (found != own.forms_.end()) return found->second;
  lock.unlock();  // `make` may ask for another form
  Array made = make();
  lock.lock();
  if (own.version_ == version) own.forms_.emplace_back(std::move(key), made);
  return made;
}

}  // namespace spool::detail
