// What host.sh runs: host_subject (compute | openmp | list | unload PLUGIN | load PLUGIN... | save
// FILE...)
#include <spool/spool.h>

#include <dlfcn.h>
#include <malloc.h>
#include <omp.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

namespace {

using namespace spool;

void require(bool holds, std::string_view what) {
  if (!holds) throw ValueError("it is not so that {}", what);
}

// The product is large enough for OpenBLAS.
void compute() {
  require(sum(ones({3})).item<int>() == 3, "a sum is right");
  require(allclose(inverse(2 * eye(300)), eye(300) / 2), "an inverse is right");
  require(min(matmul(ones({1024, 1024}), ones({1024, 1024}))).item<int>() == 1024,
          "a product is right");
  fmt::print("{}\n", describe_backend());
}

void compute_beside_openmp() {
  omp_set_num_threads(3);
  set_num_threads(4);
  compute();
  require(omp_get_max_threads() == 3, "OpenMP's count of threads stays");
  std::atomic<int> elsewhere = 0;
#pragma omp parallel
  parallel_for(50, 1, [&, caller = std::this_thread::get_id()](int64_t /*begin*/, int64_t /*end*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    elsewhere += std::this_thread::get_id() != caller ? 1 : 0;
  });
  require(elsewhere == 0, "ops inside a parallel region stay on their thread");
}

void load(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!plugin) throw ValueError("{}", dlerror());
  require(reinterpret_cast<float (*)()>(dlsym(plugin, "slope"))() == 6, "a plug-in computes");
}

// A thread's end frees what it had of its own, and lets the plug-in go.
void load_and_unload(const char* path) {
  const auto held_after_round = [&] {
    void* plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    std::thread(reinterpret_cast<float (*)()>(dlsym(plugin, "slope"))).join();
    dlclose(plugin);
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;
  for (int round = 0; round < 3; ++round)
    require(held_after_round() < before + 500'000, "an unloaded plug-in leaves no memory");
}

void run_out_in_a_list() {
  const Tensor many = zeros({100'000'000}, DType::u8);
  const rlimit limit = {600 << 20, 600 << 20};
  setrlimit(RLIMIT_AS, &limit);
  try {
    unbind(many);
  } catch (const MemoryError& error) {
    fmt::print("{}\n", error.what());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view task = argv[1];
  if (task == "compute") compute();
  if (task == "openmp") compute_beside_openmp();
  if (task == "list") run_out_in_a_list();
  if (task == "unload") return load_and_unload(argv[2]), 0;
  for (const char* path : std::span(argv + 2, argv + argc))
    task == "load" ? load(path) : save_npy(path, ones({2}));
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
