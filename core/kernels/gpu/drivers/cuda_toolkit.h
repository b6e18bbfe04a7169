#pragma once

#include <spool/core/system/detail/library.h>

#include <memory>

namespace spool::detail::kernels::gpu {

/// One of the CUDA toolkit's libraries, such as "nvrtc", in the newest version up to `major`: a
/// driver cannot run the code of a later toolkit than its own.
Library load_toolkit_library(std::string_view name, int major);

/// NVRTC, which needs no GPU.
class CudaCompiler {
 public:
  /// For GPUs of a compute capability, such as 90, under a driver for CUDA `major`.
  CudaCompiler(int capability, int major);
  ~CudaCompiler();

  /// Its version and options.
  std::string identity() const;
  /// A cubin, or for a GPU that is newer than the toolkit, PTX for the driver to finish.
  std::string compile(const std::string& source) const;

 private:
  struct Functions;
  std::unique_ptr<const Functions> nvrtc_;
  std::string version_;
  bool native_ = false;
  std::vector<std::string> options_;
};

}  // namespace spool::detail::kernels::gpu
