#include <spool/ops/detail/rules.h>
#include <spool/ops/detail/sequences.h>

namespace spool::detail {

std::span<const int64_t> sequence_offsets(std::string_view op, const Tensor& x) {
  require_defined(op, x);
  if (x.lod().empty()) {
    throw LodError("{}: the tensor of shape {} has no LoD. Give it one with with_lod().", op,
                   x.shape());
  }
  return x.lod().level(-1);
}

Lod outer_levels(const Lod& lod) {
  Lod::Levels levels;
  for (int i = 0; i + 1 < lod.levels(); ++i)
    levels.emplace_back(lod.level(i).begin(), lod.level(i).end());
  return Lod::from_offsets(std::move(levels));
}

Lod with_last_level(const Lod& outer, std::vector<int64_t> offsets) {
  Lod::Levels levels = outer.offsets();
  levels.push_back(std::move(offsets));
  return Lod::from_offsets(std::move(levels));
}

}  // namespace spool::detail
