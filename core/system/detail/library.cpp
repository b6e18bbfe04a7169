#include <spool/core/system/detail/library.h>

#include <dlfcn.h>

#include <filesystem>

namespace spool::detail {

Library::Library(const std::vector<std::string>& files, std::string_view remedy) {
  std::string reason;
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_) return;
    if (reason.empty()) reason = dlerror();
  }
  throw DeviceError("{}. {}", reason, remedy);
}

void Library::load_beside(const char* symbol, const std::string& file) const {
  if (Dl_info own{}; dladdr(find(symbol), &own) != 0)
    dlopen(std::filesystem::path(own.dli_fname).replace_filename(file).c_str(),
           RTLD_NOW | RTLD_LOCAL);
}

void* Library::find(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  throw DeviceError("a driver's library is too old: it has no function {}", symbol);
}

}  // namespace spool::detail
