#include <spool/core/base/error.h>
#include <spool/core/lod.h>
#include <spool/core/small_vector.h>

#include <fmt/ranges.h>

#include <numeric>
#include <ostream>

namespace spool {
namespace {

std::string describe(std::span<const int64_t> level) {
  constexpr size_t edge = 8;
  if (level.size() <= 2 * edge) return fmt::format("[{}]", fmt::join(level, ", "));
  return fmt::format("[{}, ..., {}]", fmt::join(level.first(edge), ", "),
                     fmt::join(level.last(edge), ", "));
}

void check_level(size_t index, const std::vector<int64_t>& level) {
  if (level.empty() || level.front() != 0) {
    throw LodError("Lod: level {} must start at 0, but is {}", index, describe(level));
  }
  for (size_t i = 1; i < level.size(); ++i) {
    if (level[i] < level[i - 1]) {
      throw LodError("Lod: level {} decreases from {} to {} at position {}", index, level[i - 1],
                     level[i], i);
    }
  }
}

}  // namespace

struct Lod::Shared final : detail::Counted {
  detail::SmallVector<detail::SmallVector<int64_t, 8>, 1> levels;
};

int Lod::count_levels() const { return static_cast<int>(shared_->levels.size()); }

bool Lod::equals(const Lod& other) const {
  return shared_ && other.shared_ && shared_->levels == other.shared_->levels;
}

Lod Lod::from_offsets(const Levels& offsets) {
  for (size_t i = 0; i < offsets.size(); ++i) {
    check_level(i, offsets[i]);
    if (i > 0 && offsets[i - 1].back() != std::ssize(offsets[i]) - 1) {
      throw LodError("Lod: level {} ends at {}, but level {} has {} sequences", i - 1,
                     offsets[i - 1].back(), i, offsets[i].size() - 1);
    }
  }
  Lod lod;
  if (offsets.empty()) return lod;
  lod.shared_ = detail::Ref(new Shared);
  for (const auto& level : offsets) lod.shared_->levels.emplace_back().append(level);
  return lod;
}

Lod Lod::first_levels(int count, std::span<const int64_t> last) const {
  Lod lod;
  if (count <= 0 && last.empty()) return lod;
  lod.shared_ = detail::Ref(new Shared);
  for (int i = 0; i < count; ++i) lod.shared_->levels.emplace_back().append(level(i));
  if (!last.empty()) lod.shared_->levels.emplace_back().append(last);
  return lod;
}

Lod Lod::from_lengths(Levels lengths) try {
  for (size_t i = 0; i < lengths.size(); ++i) {
    int64_t total = 0;
    for (int64_t& entry : lengths[i]) {
      if (entry < 0) throw LodError("Lod: level {} has the negative length {}", i, entry);
      if (__builtin_add_overflow(total, entry, &total)) {
        throw LodError("Lod: the lengths of level {} add up to more than 64 bits hold", i);
      }
      entry = total;
    }
    lengths[i].insert(lengths[i].begin(), 0);
  }
  return from_offsets(lengths);
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Lod");
}

Lod::Levels Lod::offsets() const {
  Levels all;
  all.reserve(levels());
  for (int i = 0; i < levels(); ++i) all.emplace_back(level(i).begin(), level(i).end());
  return all;
}

Lod::Levels Lod::lengths() const try {
  Levels result = offsets();
  for (auto& level : result) {
    std::adjacent_difference(level.begin(), level.end(), level.begin());
    level.erase(level.begin());
  }
  return result;
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("Lod");
}

std::span<const int64_t> Lod::level(int index) const {
  if (index < -levels() || index >= levels()) {
    throw LodError("the LoD {} has no level {}", *this, index);
  }
  return shared_->levels[index < 0 ? index + levels() : index];
}

std::string to_string(const Lod& lod) {
  std::vector<std::string> levels(lod.levels());
  for (int i = 0; i < lod.levels(); ++i) levels[i] = describe(lod.level(i));
  return fmt::format("[{}]", fmt::join(levels, ", "));
}

std::ostream& operator<<(std::ostream& stream, const Lod& lod) { return stream << to_string(lod); }

}  // namespace spool
