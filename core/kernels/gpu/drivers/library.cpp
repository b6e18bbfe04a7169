#include <spool/core/kernels/gpu/drivers/library.h>

#include <dlfcn.h>

#include <array>
#include <climits>

namespace spool::detail::kernels::gpu {

Library::Library(const std::vector<std::string>& files, std::string_view remedy) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_) return;
    if (reason.empty()) reason = dlerror();
  }
  throw DeviceError("{}. {}", reason, remedy);
}

void Library::load_neighbour(const std::string& file) const {
  std::array<char, PATH_MAX> folder{};
  if (dlinfo(handle_, RTLD_DI_ORIGIN, folder.data()) == 0)
    dlopen((folder.data() + ("/" + file)).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* Library::find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  throw DeviceError("a driver's library is too old: it has no function {}", symbol);
}

}  // namespace spool::detail::kernels::gpu
