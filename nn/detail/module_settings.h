#pragma once

#include <spool/nn/module.h>

#include <atomic>
#include <set>
#include <string>

namespace spool::nn {

/// Shared with the compiled functions that have read it.
struct Module::Settings {
  bool is_training = true;
  int edition = 0;                            ///< counts the changes to hooks and children
  std::atomic<bool> has_transformed = false;  ///< the parameter that this module is attached to
  std::set<std::string> names;                ///< of its parameters, buffers and children
};

}  // namespace spool::nn
