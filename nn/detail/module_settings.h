#pragma once

#include <spool/nn/module.h>

#include <atomic>
#include <set>
#include <string>

namespace spool::nn {

struct Module::Settings {
  bool is_training = true;
  int hooks_added = 0;
  std::atomic<bool> has_transformed = false;  ///< the parameter that this module is attached to
  std::set<std::string> names;                ///< of its parameters, buffers and children
};

}  // namespace spool::nn
