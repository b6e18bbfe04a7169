#include <malloc.h>

#include <fstream>

#include "support/tensor_files.h"

namespace {

// The most memory that the process has had resident, by the kernel's count.
int64_t peak_resident_bytes() {
  const std::string status = read_file("/proc/self/status");
  return 1024 * std::stoll(status.substr(status.find("VmHWM:") + 6));
}

// Makes a file of `start` and so many zero bytes, and loads it.
void check_load_memory(const std::function<Tensor(const std::string&)>& load,
                       const std::string& start, int64_t data) {
  INFO(start);
  const TemporaryFolder folder;
  const std::string path = folder.write("a", start);
  std::filesystem::resize_file(path, start.size() + data);

  const int64_t before = live_bytes();
  reset_peak_memory();
  malloc_trim(0);
  const bool peak_was_reset = (std::ofstream("/proc/self/clear_refs") << "5" << std::flush).good();
  const int64_t resident = peak_resident_bytes();
  const Tensor x = load(path);

  const int64_t allowed = x.numel() * size_of(x.dtype()) * 12 / 10;
  CHECK(memory_use().peak - before <= allowed);
  // This also sees what is not from spool's allocator, such as a sanitizer's own memory.
  if (peak_was_reset && !SPOOL_SANITIZED) CHECK(peak_resident_bytes() - resident <= allowed);
}

}  // namespace

TEST_CASE("loading takes at most 1.2 times the tensor's size in memory") {
  constexpr int64_t count = SPOOL_SANITIZED ? 250'000 : 5'000'000;
  const std::string shape = fmt::format("1000, {}", count / 1000);

  const auto load_one = [](const std::string& path) { return load_safetensors(path).at("x"); };
  for (const auto& [dtype, width] : {std::pair{"F32", 4}, {"F16", 2}, {"BF16", 2}, {"I8", 1}}) {
    const std::string header =
        fmt::format(R"({{"x":{{"dtype":"{}","shape":[{}],"data_offsets":[0,{}]}}}})", dtype, shape,
                    count * width);
    check_load_memory(load_one, safetensors_bytes(header), count * width);
  }

  check_load_memory(load_npy, npy_bytes(npy_dictionary(">f4", shape)), count * 4);
  check_load_memory(load_npy, npy_bytes(npy_dictionary("<f4", shape, true)), count * 4);
  check_load_memory(load_npy, npy_bytes(npy_dictionary(">f2", shape, true)), count * 2);
  check_load_memory(load_idx, idx_bytes(0x0B, {count}), count * 2);
}
