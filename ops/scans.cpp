#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::scan_ops() { return {}; }

}  // namespace spool
