// What host.sh runs: host_subject (compute | openmp | load PLUGIN... | save FILE...)
#include <spool/spool.h>

#include <dlfcn.h>
#include <omp.h>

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

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view task = argv[1];
  if (task == "compute") compute();
  if (task == "openmp") compute_beside_openmp();
  for (const char* path : std::span(argv + 2, argv + argc))
    task == "load" ? load(path) : save_npy(path, ones({2}));
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
