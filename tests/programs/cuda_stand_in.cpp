// Stands for NVIDIA's driver, NVRTC and cuBLAS. It computes nothing: it checks the order and the
// arguments of the calls, and prints the ones that cuda_subject's tests look for.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
struct CUgraph_st {
  std::string work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

int contexts = 0, handles = 0;
bool is_started = false, is_capturing = false;
CUstream blas_stream = nullptr, own_stream = nullptr;
std::string& captured = *new std::string;
auto& blocks = *new std::map<CUdeviceptr, size_t>;
CUdeviceptr next_address = 1 << 20;

CUresult require(bool holds, const char* rule) {
  if (holds) return CUDA_SUCCESS;
  std::printf("broken: %s\n", rule);
  std::fflush(stdout);
  std::_Exit(9);
}

CUresult in_context() { return require(contexts > 0, "the context is current"); }

template <class Handle>
CUresult make(Handle* handle) {
  *handle = reinterpret_cast<Handle>(static_cast<intptr_t>(++handles) << 8);
  return require(is_started, "cuInit comes first");
}

void require_within(CUdeviceptr address, size_t bytes) {
  auto block = blocks.upper_bound(address);
  require(block != blocks.begin() &&
              address + bytes <= std::prev(block)->first + std::prev(block)->second,
          "memory lies inside one allocation");
}

CUresult enqueue(CUstream stream, const std::string& work) {
  require(stream == own_stream, "all work is on the one stream");
  if (is_capturing) captured += work + ";";
  return in_context();
}

CUresult outside_capture() {
  require(!is_capturing, "nothing waits inside a capture");
  return in_context();
}

int setting(const char* name) { return std::atoi(std::getenv(name)); }

template <class T>
cublasStatus_t multiply(cublasOperation_t turn_a, cublasOperation_t turn_b, int m, int n, int k,
                        const T* a, int lda, long long step_a, const T* b, int ldb,
                        long long step_b, const T* c, int ldc, long long step_c, int count) {
  const auto check = [&](const T* x, int rows, int columns, int leading, long long step) {
    require(leading >= rows, "a leading size is at least the rows");
    require_within(reinterpret_cast<CUdeviceptr>(x),
                   sizeof(T) * (step * (count - 1) + size_t{1} * leading * (columns - 1) + rows));
  };
  turn_a == CUBLAS_OP_N ? check(a, m, k, lda, step_a) : check(a, k, m, lda, step_a);
  turn_b == CUBLAS_OP_N ? check(b, k, n, ldb, step_b) : check(b, n, k, ldb, step_b);
  check(c, m, n, ldc, step_c);
  const std::string work = "product " + std::to_string(m) + " " + std::to_string(n) + " " +
                           std::to_string(k) + " x" + std::to_string(count);
  if (!is_capturing) std::puts(work.c_str());
  enqueue(blas_stream, work);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// clang-format off
CUresult cuInit(unsigned) { return is_started = true, CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "?", CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = setting("DRIVER_VERSION"), CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = 1, require(is_started, "cuInit comes first"); }
CUresult cuDeviceGet(CUdevice* device, int number) { return *device = number, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return std::snprintf(name, size, "stand-in"), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute what, CUdevice) {
  *value = what == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? setting("CAPABILITY") : 0;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return make(context); }
CUresult cuCtxPushCurrent(CUcontext context) { return ++contexts, require(context != nullptr, "a context is given"); }
CUresult cuCtxPopCurrent(CUcontext*) { return require(contexts-- > 0, "each pop has its push"); }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return make(stream), own_stream = *stream, in_context(); }
CUresult cuStreamSynchronize(CUstream) { return outside_capture(); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  blocks[*address = next_address] = bytes;
  next_address += (bytes / 256 + 2) * 256;
  return in_context();
}
CUresult cuMemFree(CUdeviceptr address) { return require(blocks.erase(address) == 1, "a block is freed once"), outside_capture(); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) { return *memory = std::malloc(bytes), in_context(); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void*, size_t bytes, CUstream stream) { return require_within(to, bytes), enqueue(stream, "upload"); }
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) { return require_within(from, bytes), std::memset(to, 0, bytes), outside_capture(); }
CUresult cuModuleLoadData(CUmodule* module, const void*) { return make(module), in_context(); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) { return make(function); }
CUresult cuLaunchKernel(CUfunction function, unsigned groups, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned, CUstream stream, void** arguments, void**) {
  require(groups > 0 && threads == 256 && arguments != nullptr, "a launch has groups and arguments");
  return enqueue(stream, "kernel " + std::to_string(reinterpret_cast<intptr_t>(function)));
}
CUresult cuEventCreate(CUevent* event, unsigned) { return make(event); }
CUresult cuEventRecord(CUevent, CUstream) { return outside_capture(); }
CUresult cuEventElapsedTime(float* time, CUevent, CUevent) { return *time = 1, in_context(); }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return outside_capture(), is_capturing = true, captured.clear(), CUDA_SUCCESS; }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  require(is_capturing, "a capture that ends has begun");
  is_capturing = false;
  *graph = new CUgraph_st{captured};
  return in_context();
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
  *instance = new CUgraphExec_st{*graph};
  return std::printf("instance of %s\n", graph->work.c_str()), in_context();
}
CUresult cuGraphExecUpdate(CUgraphExec instance, CUgraph graph, CUgraphExecUpdateResultInfo*) {
  return std::puts("update"), require(instance->work == graph->work, "an update keeps each node's kernel");
}
CUresult cuGraphLaunch(CUgraphExec, CUstream stream) { return outside_capture(), enqueue(stream, ""); }
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec instance) { return delete instance, CUDA_SUCCESS; }
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* time, CUevent, CUevent) { return *time = 1, in_context(); }
#endif

const char* nvrtcGetErrorString(nvrtcResult) { return "?"; }
nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* targets) { return *targets = 60, NVRTC_SUCCESS; }
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char*, const char*, int, const char* const*, const char* const*) { return make(program), NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return *size = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* text) { return *text = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram, size_t* size) { return *size = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram, char* text) { return *text = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t* size) { return *size = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char* text) { return *text = 0, NVRTC_SUCCESS; }

using Turn = cublasOperation_t;
cublasStatus_t cublasCreate(cublasHandle_t* handle) { return make(handle), in_context(), CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t stream) { return blas_stream = stream, CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetWorkspace(cublasHandle_t, void* memory, size_t bytes) {
  require(blas_stream != nullptr, "the workspace is set after the stream, which resets it");
  return require_within(reinterpret_cast<CUdeviceptr>(memory), bytes), CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSgemm(cublasHandle_t, Turn s, Turn t, int m, int n, int k, const float*, const float* a, int lda, const float* b, int ldb, const float*, float* c, int ldc) {
  return multiply(s, t, m, n, k, a, lda, 0, b, ldb, 0, c, ldc, 0, 1);
}
cublasStatus_t cublasDgemm(cublasHandle_t, Turn s, Turn t, int m, int n, int k, const double*, const double* a, int lda, const double* b, int ldb, const double*, double* c, int ldc) {
  return multiply(s, t, m, n, k, a, lda, 0, b, ldb, 0, c, ldc, 0, 1);
}
cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t, Turn s, Turn t, int m, int n, int k, const float*, const float* a, int lda, long long da, const float* b, int ldb, long long db, const float*, float* c, int ldc, long long dc, int count) {
  return multiply(s, t, m, n, k, a, lda, da, b, ldb, db, c, ldc, dc, count);
}
cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t, Turn s, Turn t, int m, int n, int k, const double*, const double* a, int lda, long long da, const double* b, int ldb, long long db, const double*, double* c, int ldc, long long dc, int count) {
  return multiply(s, t, m, n, k, a, lda, da, b, ldb, db, c, ldc, dc, count);
}
// clang-format on
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
