#include <spool/core/kernels/gpu/drivers/cuda_toolkit.h>

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>

namespace spool::detail::kernels::gpu {

Library load_toolkit_library(std::string_view name, int major) {
  constexpr int oldest = 12;
  if (major < oldest) throw DeviceError("NVIDIA's driver is too old: it must be 525 or later");
  const char* home = std::getenv("CUDA_HOME");
  const std::string root = home ? home : "/usr/local/cuda";
  std::vector<std::string> files;
  for (int version = major; version >= oldest; --version) {
    for (const std::string& folder : {std::string(), root + "/lib64/", root + "/lib/"})
      files.push_back(fmt::format("{}lib{}.so.{}", folder, name, version));
  }
  return {files,
          fmt::format("This driver and card need the CUDA toolkit {}{}, and cannot use a later "
                      "one. Install it, and name its folder in CUDA_HOME",
                      major > oldest ? "12 to " : "", major)};
}

struct CudaCompiler::Functions {
  explicit Functions(int major) : library(load_toolkit_library("nvrtc", major)) {}

  template <class Function, class... Args>
  void checked(const Import<Function>& function, Args... arguments) const {
    if (const nvrtcResult status = function.call(arguments...); status != NVRTC_SUCCESS)
      throw DeviceError("{} failed: {}", function.name, error_text.call(status));
  }

  template <class Size, class Get>
  std::string fetch(nvrtcProgram program, const Size& size, const Get& get) const {
    size_t bytes = 0;
    checked(size, program, &bytes);
    std::string text(bytes, '\0');
    checked(get, program, text.data());
    return text;
  }

  Library library;
  Import<decltype(nvrtcGetErrorString)> error_text{library, "nvrtcGetErrorString"};
  Import<decltype(nvrtcVersion)> version{library, "nvrtcVersion"};
  Import<decltype(nvrtcGetNumSupportedArchs)> count_targets{library, "nvrtcGetNumSupportedArchs"};
  Import<decltype(nvrtcGetSupportedArchs)> list_targets{library, "nvrtcGetSupportedArchs"};
  Import<decltype(nvrtcCreateProgram)> create{library, "nvrtcCreateProgram"};
  Import<decltype(nvrtcDestroyProgram)> destroy{library, "nvrtcDestroyProgram"};
  Import<decltype(nvrtcCompileProgram)> compile{library, "nvrtcCompileProgram"};
  Import<decltype(nvrtcGetProgramLogSize)> log_size{library, "nvrtcGetProgramLogSize"};
  Import<decltype(nvrtcGetProgramLog)> log{library, "nvrtcGetProgramLog"};
  Import<decltype(nvrtcGetCUBINSize)> cubin_size{library, "nvrtcGetCUBINSize"};
  Import<decltype(nvrtcGetCUBIN)> cubin{library, "nvrtcGetCUBIN"};
  Import<decltype(nvrtcGetPTXSize)> ptx_size{library, "nvrtcGetPTXSize"};
  Import<decltype(nvrtcGetPTX)> ptx{library, "nvrtcGetPTX"};
};

CudaCompiler::CudaCompiler(int capability, int major) : nvrtc_(std::make_unique<Functions>(major)) {
  // NVRTC opens its other half by name alone, which finds it only if it is on the library path.
  int minor = 0;
  nvrtc_->checked(nvrtc_->version, &major, &minor);
  version_ = fmt::format("{}.{}", major, minor);
  nvrtc_->library.load_beside(nvrtc_->version.name, "libnvrtc-builtins.so." + version_);

  int count = 0;
  nvrtc_->checked(nvrtc_->count_targets, &count);
  std::vector<int> targets(count);
  nvrtc_->checked(nvrtc_->list_targets, targets.data());
  std::erase_if(targets, [&](int target) { return target > capability; });
  if (targets.empty()) {
    throw DeviceError("this CUDA toolkit no longer compiles for compute capability {}.{}",
                      capability / 10, capability % 10);
  }
  const int target = std::ranges::max(targets);
  native_ = target == capability;
  // A product and a sum fuse only where the code says so, as on the CPU.
  options_ = {fmt::format("--gpu-architecture={}_{}", native_ ? "sm" : "compute", target),
              "--fmad=false"};
  if (std::pair(major, minor) >= std::pair(12, 4)) options_.emplace_back("--minimal");
}

CudaCompiler::~CudaCompiler() = default;

std::string CudaCompiler::identity() const {
  return fmt::format("NVRTC {} {}", version_, fmt::join(options_, " "));
}

std::string CudaCompiler::compile(const std::string& source) const {
  const Functions& nvrtc = *nvrtc_;
  nvrtcProgram program = nullptr;
  nvrtc.checked(nvrtc.create, &program, source.c_str(), "spool.cu", 0, nullptr, nullptr);
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.destroy.call)> owner(&program,
                                                                          nvrtc.destroy.call);
  std::vector<const char*> options(options_.size());
  std::ranges::transform(options_, options.begin(), &std::string::c_str);
  const nvrtcResult status =
      nvrtc.compile.call(program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    throw DeviceError("NVRTC cannot compile a kernel ({}):\n{}", nvrtc.error_text.call(status),
                      nvrtc.fetch(program, nvrtc.log_size, nvrtc.log).c_str());
  }
  return native_ ? nvrtc.fetch(program, nvrtc.cubin_size, nvrtc.cubin)
                 : nvrtc.fetch(program, nvrtc.ptx_size, nvrtc.ptx);
}

}  // namespace spool::detail::kernels::gpu
