#include <spool/transforms/detail/trace.h>

namespace spool::detail {
namespace {

constexpr size_t largest_trace = size_t{1} << 18;  // about 250 MB
constexpr size_t most_sightings = size_t{1} << 14;
constexpr int attempts_at_first_sight = 3;
constexpr int64_t most_misses_when_full = 4096;

uint64_t hash_at(const Entry& parent, const Words& key) {
  return WordsHash()(key) ^ reinterpret_cast<uintptr_t>(&parent) * 0x9E3779B97F4A7C15;
}

}  // namespace

Entry* TraceTree::find(Entry& parent, const Words& key) {
  if (parent.likely && parent.likely->key == key) return parent.likely;
  if (parent.children < 2) return nullptr;
  for (auto [each, end] = branches_.equal_range(hash_at(parent, key)); each != end; ++each) {
    Entry* child = each->second;
    if (child->parent == &parent && child->key == key) return parent.likely = child;
  }
  return nullptr;
}

bool TraceTree::should_learn(const Entry& parent, const Words& key) {
  if (size_ > largest_trace) return false;
  if (sightings_.size() == most_sightings) sightings_.clear();
  const uint64_t count = ++sightings_[hash_at(parent, key)];
  if (count == 1 && attempts_ < attempts_at_first_sight) return ++attempts_, true;
  return std::has_single_bit(count) && std::countr_zero(count) % 4 == 1;  // 2, 32, 512, ...
}

void TraceTree::index(Entry& entry) {
  branches_.emplace(hash_at(*entry.parent, entry.key), &entry);
}

void TraceTree::add(Entry& parent, std::vector<std::unique_ptr<Entry>> entries) {
  Entry* last = &parent;
  for (const auto& entry : entries) {
    entry->parent = std::exchange(last, entry.get());
    if (entry->parent != &parent) entry->parent->likely = last, entry->parent->children = 1;
  }
  size_ += entries.size() + last->end->recording->instructions;
  Entry& first = *entries.front();
  std::ranges::move(entries, std::back_inserter(entries_));
  if (parent.children == 1) index(*parent.likely);
  if (parent.children++ > 0) index(first);
  parent.likely = &first;
}

void TraceTree::after_call(bool has_followed) {
  if (size_ <= largest_trace) return;
  misses_ = has_followed ? std::max<int64_t>(misses_ - 1, 0) : misses_ + 1;
  if (misses_ > most_misses_when_full) *this = TraceTree();
}

}  // namespace spool::detail
