#pragma once

#include <spool/core/kernels/gpu/driver.h>

namespace spool::detail::kernels::gpu {

/// The kernel `name` of a program: from the folder of compiled ones, or else compiled and kept
/// there. A file that is damaged, or that the driver refuses, is replaced. A folder that cannot be
/// written costs only time.
///
/// The folder is SPOOL_CACHE_DIR, else spool in XDG_CACHE_HOME, else .cache/spool in HOME.
Kernel load_or_compile(Driver& driver, const std::string& source, const std::string& name);

}  // namespace spool::detail::kernels::gpu
