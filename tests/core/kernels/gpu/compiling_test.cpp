// What can be known of the GPU back end without a GPU: that its kernels compile, and are cached.
#include <spool/core/kernels/gpu/drivers/cuda_toolkit.h>
#include <spool/core/kernels/gpu/kernel_cache.h>

#include <fstream>

#include "../instruction_table.h"

namespace {

namespace gpu = detail::kernels::gpu;
using detail::kernels::Buffer;

// It runs nothing, and reads back zeros. A program's binary is its source, backwards.
class IdleDriver final : public gpu::Driver {
 public:
  Buffer allocate(size_t /*bytes*/) override { return this; }
  void release(Buffer /*buffer*/) override {}
  void upload(Buffer /*to*/, size_t /*offset*/, std::span<const std::byte> /*from*/) override {}
  void download(std::span<std::byte> to, Buffer /*from*/, size_t /*offset*/) override {
    std::ranges::fill(to, std::byte{0});
  }

  std::string identity() const override { return version; }

  std::string compile(const std::string& source) override {
    sources.push_back(source);
    return {source.rbegin(), source.rend()};
  }

  gpu::Kernel load(const std::string& binary, const std::string& /*name*/) override {
    if (std::exchange(refuses_once, false)) throw DeviceError("this binary is of another driver");
    loaded = binary;
    return this;
  }

  void launch(gpu::Kernel /*kernel*/, int64_t /*groups*/,
              std::span<const gpu::Argument> /*arguments*/) override {}
  void multiply(const gpu::BlasProduct& /*product*/) override {}
  void wait() override {}
  double time(detail::FunctionRef<void()> /*enqueue*/) override { return 0; }

  std::string version = "1";
  bool refuses_once = false;
  std::vector<std::string> sources;
  std::string loaded;
};

class CacheFolder {
 public:
  explicit CacheFolder(const std::string& path) {
    if (const char* before = std::getenv(variable)) before_ = before;
    setenv(variable, path.c_str(), 1);
  }
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder() { setenv(variable, before_.c_str(), 1); }

 private:
  static constexpr const char* variable = "SPOOL_CACHE_DIR";
  std::string before_;
};

}  // namespace

TEST_CASE("a compiled kernel is kept by its source and its driver") {
  const TemporaryFolder folder;
  const CacheFolder cache(folder.path("not/there/yet"));
  IdleDriver driver;
  for (const char* source : {"one", "two", "one", "two"})
    gpu::load_or_compile(driver, source, "kernel");
  CHECK(driver.sources == std::vector<std::string>{"one", "two"});
  CHECK(driver.loaded == "owt");
  driver.version = "2";
  gpu::load_or_compile(driver, "one", "kernel");
  CHECK(driver.sources.size() == 3);
}

TEST_CASE("a kernel's file that is damaged or refused is replaced") {
  const TemporaryFolder folder;
  const CacheFolder cache(folder.path(""));
  IdleDriver driver;
  gpu::load_or_compile(driver, "source", "kernel");
  const std::string path = std::filesystem::directory_iterator(folder.path(""))->path();
  const std::string whole = read_file(path);
  for (const std::string& damaged :
       {std::string(), whole.substr(0, 3), whole.substr(0, whole.size() - 1),
        whole.substr(0, whole.size() - 1) + "?", "?" + whole, whole}) {
    std::ofstream(path, std::ios::binary) << damaged;
    driver.refuses_once = damaged == whole;
    driver.sources.clear();
    gpu::load_or_compile(driver, "source", "kernel");
    CHECK(driver.sources.size() == 1);
    CHECK(driver.loaded == "ecruos");
    CHECK(read_file(path) == whole);
  }
}

TEST_CASE("kernels run though their folder cannot be written") {
  const TemporaryFolder folder;
  const CacheFolder cache(folder.write("a file", "") + "/kernels");
  IdleDriver driver;
  gpu::load_or_compile(driver, "source", "kernel");
  CHECK(driver.loaded == "ecruos");
}

#ifdef SPOOL_WITH_CUDA
TEST_CASE("NVRTC compiles every kernel for old and new GPUs", "[.nvrtc]") {
  const TemporaryFolder folder;
  const CacheFolder cache(folder.path(""));
  auto* const driver = new IdleDriver;
  const Device device = detail::kernels::attach(
      "idle:0", {"nothing", false, true, [driver] {
                   return gpu::make_backend(std::unique_ptr<gpu::Driver>(driver), true);
                 }});
  for (const auto& [name, compute] : table::cases(table::all_dtypes)) {
    if (!name.starts_with("factorisations")) computed_on(device, compute);
  }
  computed_on(device, table::huge_sum);
  CHECK(driver->sources.size() > 200);
  for (const int capability : {75, 90}) {
    const gpu::CudaCompiler compiler(capability, 99);
    CHECK(contains(compiler.identity(), fmt::format("sm_{}", capability)));
    for (const std::string& source : driver->sources)
      CHECK(compiler.compile(source).starts_with("\177ELF"));
  }
}
#endif
