#pragma once

#include <spool/core/base/pinned.h>
namespace spool {

/// Whether ops on this thread are recorded. Inside a backward, this is `create_graph`.
bool is_grad_enabled();

/// Switches recording on or off on this thread, for as long as it lives.
class GradMode : detail::Pinned {
 public:
  [[nodiscard]] explicit GradMode(bool enabled);
  ~GradMode();

 private:
  bool previous_;
};

struct NoGrad : GradMode {
  [[nodiscard]] NoGrad() : GradMode(false) {}
};

struct EnableGrad : GradMode {
  [[nodiscard]] EnableGrad() : GradMode(true) {}
};

}  // namespace spool
