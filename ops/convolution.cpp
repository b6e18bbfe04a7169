#include <spool/ops/detail/families.h>

namespace spool {

detail::Entries detail::convolution_ops() { return {}; }

}  // namespace spool
