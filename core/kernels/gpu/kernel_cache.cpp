#include <spool/core/kernels/gpu/kernel_cache.h>
#include <spool/core/system/detail/process.h>

#include <fmt/format.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

namespace spool::detail::kernels::gpu {
namespace {

std::filesystem::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair("SPOOL_CACHE_DIR", ""), {"XDG_CACHE_HOME", "spool"}, {"HOME", ".cache/spool"}}) {
    const char* folder = std::getenv(variable);
    if (folder && *folder != '\0') return std::filesystem::path(folder) / below;
  }
  return {};
}

// A file is its whole key, a checksum of the binary, and the binary. So neither two keys with one
// hash nor damage can hand the driver a wrong program.
std::string heading_of(const std::string& key, std::string_view binary) {
  return fmt::format("{}\n{:08x}\n", key,
                     crc32_z(0, reinterpret_cast<const Bytef*>(binary.data()), binary.size()));
}

std::string read_binary(const std::filesystem::path& path, const std::string& key) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string file = std::move(bytes).str();
  const std::string binary = file.substr(std::min(heading_of(key, "").size(), file.size()));
  return file.starts_with(heading_of(key, binary)) ? binary : "";
}

// Other processes may be reading, so the file comes in one step.
void write_binary(const std::filesystem::path& path, const std::string& key,
                  const std::string& binary) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::filesystem::path draft =
      fmt::format("{}.{}.{}", path.string(), process_id(),
                  std::hash<std::thread::id>()(std::this_thread::get_id()));
  if ((std::ofstream(draft, std::ios::binary) << heading_of(key, binary) << binary).flush())
    std::filesystem::rename(draft, path, ignored);
  std::filesystem::remove(draft, ignored);
}

}  // namespace

Kernel load_or_compile(Driver& driver, const std::string& source, const std::string& name) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return driver.load(driver.compile(source), name);
  const std::string key = driver.identity() + '\n' + source;
  const auto path = folder / fmt::format("{:016x}.kernel", std::hash<std::string>()(key));
  if (const std::string binary = read_binary(path, key); !binary.empty()) {
    try {
      return driver.load(binary, name);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): it is compiled again below
    }
  }
  const std::string binary = driver.compile(source);
  write_binary(path, key, binary);
  return driver.load(binary, name);
}

}  // namespace spool::detail::kernels::gpu
