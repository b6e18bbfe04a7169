#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::sorting_ops() { return {}; }

}  // namespace spool
