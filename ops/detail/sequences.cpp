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

}  // namespace spool::detail
