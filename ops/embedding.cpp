#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::embedding_ops() { return {}; }

}  // namespace spool
