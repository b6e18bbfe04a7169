#include <spool/autograd/detail/edits.h>
#include <spool/autograd/detail/listener.h>
#include <spool/autograd/node.h>
#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/kernels/primitives/index.h>

#include <memory>
#include <mutex>

namespace spool::detail {
namespace {

// Past so many, walking the edits for each saved value would cost more than one copy for all.
constexpr size_t most_edits_walked = 8;

// Threads may share a tensor, and fill its rows. A storage without a journal never needs this.
constinit std::mutex journals_mutex;

// The bytes of its storage from an array's first element to just past its last.
std::pair<int64_t, int64_t> bytes_spanned(const Array& array) {
  int64_t elements = 1;
  for (int axis = 0; axis < array.rank(); ++axis)
    elements += (array.size(axis) - 1) * array.stride(axis);
  return {array.offset(), array.offset() + elements * size_of(array.dtype())};
}

}  // namespace

/// One write to a storage, which is empty until it happens. A saved value holds the first after its
/// time, so an edit lives as long as something may need it.
struct Edit final : Counted {
  struct Undo {
    Places places;  ///< on the storage of `old`, since their own would be a cycle
    Array old;
    uint64_t version;  ///< before the write
    bool is_whole;

    bool meets(const Array& array) const {
      const auto [begin, end] = bytes_spanned(places.window);
      return begin < bytes_spanned(array).second && array.offset() < end;
    }
    bool holds(const Array& array) const {
      const auto [begin, end] = bytes_spanned(places.window);
      return !places.indices && places.window.is_dense() && begin <= array.offset() &&
             bytes_spanned(array).second <= end;
    }
    void apply(Storage& storage) const {
      const Array window = places.window.on(storage);
      places.indices ? kernels::scatter(window, places.axis, places.grid(), old)
                     : kernels::copy(window, old);
    }
  };

  std::unique_ptr<Undo> undo;
  Ref<Edit> next;  ///< none after a write to all of the storage, which hides the later ones

 private:
  // A long chain would overflow the stack by recursion.
  void dispose() override {
    Ref<Edit> rest = std::move(next);
    delete this;
    while (rest && rest->has_one_owner()) rest = std::move(rest->next);
  }
};

/// It is there from a storage's first write that was kept, until no saved value is left.
struct Journal {
  Ref<Edit> first;  ///< for the early savers
  Ref<Edit> coming;
  Ref<Storage> own;  ///< which the saved values may have ceased to hold
};

namespace {

Journal& journal_of(Storage& storage) {
  if (!storage.journal) {
    const Ref<Edit> edit(new Edit);
    storage.journal = new Journal{edit, edit, Ref<Storage>::share(storage)};
  }
  return *storage.journal;
}

void tidy(Storage& storage) {
  Journal* journal = storage.journal;
  if (!journal || storage.early_savers > 0) return;
  journal->first = {};
  if (journal->coming->has_one_owner()) delete storage.journal.exchange(nullptr);
}

}  // namespace

Array Places::grid() const {
  return kernels::spread(*indices, axis, window.shape().with_size(axis, indices->numel()));
}

void begin_edit(const Places& places, bool keeps) {
  const Array& window = places.window;
  Storage& storage = window.storage();
  if (!keeps || (storage.early_savers == 0 && !storage.journal)) return storage.begin_write();

  const std::scoped_lock lock(journals_mutex);
  Journal& journal = journal_of(storage);
  if (!journal.coming->has_one_owner()) {
    const Array old = places.indices ? kernels::gather(window, places.axis, places.grid())
                                     : kernels::clone(window);
    Places kept{window.on(old.storage()), {}, places.axis};
    if (places.indices) kept.indices = kernels::clone(*places.indices);
    const bool is_whole = !places.indices && old.storage().bytes() == storage.bytes();
    const Ref<Edit> edit = std::exchange(journal.coming, Ref(new Edit));
    edit->undo =
        std::make_unique<Edit::Undo>(Edit::Undo{std::move(kept), old, storage.version(), is_whole});
    if (!is_whole) edit->next = journal.coming;
  }
  storage.begin_write();
  tidy(storage);
}

void give_memory(const Tensor& tensor, Array array) {
  if (tensor.on_tape().has_stub) need_real_edge(tensor.impl());
  forget(tensor.impl());
  const Array old = std::exchange(tensor.impl().array, std::move(array));
  const std::scoped_lock lock(journals_mutex);
  journal_of(old.storage());
  tidy(old.storage());
}

[[gnu::noinline]] void SavedValue::leave_journal(bool is_counted) {
  const std::scoped_lock lock(journals_mutex);
  if (is_counted) --storage_->early_savers;
  next_edit_ = {};
  tidy(*storage_);
}

// Its owner can change or free borrowed memory without a new version.
[[gnu::noinline]] void SavedValue::copy_borrowed() {
  tensor = attach(kernels::clone_with_gaps(tensor.array()), tensor.lod(), edge_to(tensor));
}

[[gnu::noinline]] void SavedValue::join_journal() {
  const std::scoped_lock lock(journals_mutex);
  if (const Journal* journal = storage_->journal) next_edit_ = journal->coming;
}

void SavedValue::leave() {
  if (next_edit_ || storage_->journal) return leave_journal(!next_edit_);
  // Another thread may have begun one meanwhile.
  if (--storage_->early_savers == 0 && storage_->journal) leave_journal(false);
}

void SavedValue::seal() {
  const TensorImpl& impl = tensor.impl();
  if (impl.is_number) return;
  if (impl.array.storage().borrowed()) {
    copy_borrowed();
  } else if (impl.original || impl.base || !(impl.has_trained || impl.has_one_owner())) {
    Tensor own(impl.array, impl.lod);
    if (impl.requires_grad) own.impl().edge = edge_to(tensor);
    own.impl().requires_grad = impl.requires_grad;
    tensor = std::move(own);
  }

  Storage& storage = tensor.array().storage();
  version_ = storage.version();
  storage_ = &storage;
  if (storage.journal.load(std::memory_order_relaxed)) join_journal();
  if (!next_edit_) storage.early_savers.fetch_add(1, std::memory_order_relaxed);
}

[[gnu::noinline]] Tensor SavedValue::restored(Rewinds* rewinds) const {
  TensorImpl& impl = tensor.impl();
  const Array& now = itself(impl).array;
  const auto showing = [&](Array values) {
    return attach(std::move(values), impl.lod,
                  impl.has_trained ? Edge{{}, Ref<TensorImpl>::share(impl)} : impl.edge);
  };
  Storage& storage = now.storage();
  if (storage_ && storage_ != &storage) return {};  // a module has given it other memory
  if (!storage_ || storage.version() == version_ || now.numel() == 0) return showing(now);
  const Edit* first = next_edit_.get();
  if (!first) {
    const std::scoped_lock lock(journals_mutex);
    if (const Journal* journal = storage.journal) first = journal->first.get();
  }

  Rewinds own;
  auto& copies = (rewinds ? *rewinds : own).by_mark;
  auto copy = copies.find(storage.mark());
  const auto has_copy_of = [&](uint64_t version) {
    return copy != copies.end() && copy->second.version == version;
  };
  std::vector<const Edit::Undo*> later;
  bool is_touched = false;
  uint64_t version = version_;
  for (const Edit* edit = first; !has_copy_of(version); edit = edit->next.get()) {
    const Edit::Undo* undo = edit ? edit->undo.get() : nullptr;
    if ((undo ? undo->version : storage.version()) != version) return {};
    if (!is_touched && undo && undo->holds(now))
      return showing(now.on(undo->old.storage(), -undo->places.window.offset()));
    if (!is_touched && !undo && later.size() <= most_edits_walked) return showing(now);
    if (undo && !undo->is_whole) {
      is_touched |= undo->meets(now);
      later.push_back(undo);
      ++version;
      continue;
    }
    const Array whole =
        Array::on_storage(undo ? undo->old.storage() : storage,
                          {storage.bytes() / size_of(now.dtype())}, now.dtype(), now.device());
    copy = copies.insert_or_assign(storage.mark(), Rewinds::Copy{kernels::clone(whole), version})
               .first;
    break;
  }

  Storage& rewound = copy->second.whole.storage();
  for (size_t i = later.size(); i-- > 0;) later[i]->apply(rewound);
  copy->second.version = version_;
  const Tensor values = showing(kernels::clone_with_gaps(now.on(rewound)));
  const bool is_earliest = next_edit_ ? next_edit_->has_one_owner() : storage.early_savers == 1;
  if (is_earliest) copies.erase(copy);
  return values;
}

}  // namespace spool::detail
