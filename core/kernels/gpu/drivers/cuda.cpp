// CUDA's driver API, with cuBLAS for the products.
#include <spool/core/kernels/gpu/driver.h>
#include <spool/core/kernels/gpu/drivers/cuda_toolkit.h>

#include <cublas_v2.h>
#include <cuda.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

namespace spool::detail::kernels {
namespace gpu {
namespace {

// cuda.h maps a plain name to its version by a macro, so the versions are spelled out.
struct Cuda {
  Library library{{"libcuda.so.1"}, "Install NVIDIA's driver"};
  Import<decltype(cuGetErrorString)> error_text{library, "cuGetErrorString"};
  Import<decltype(cuInit)> init{library, "cuInit"};
  Import<decltype(cuDriverGetVersion)> version{library, "cuDriverGetVersion"};
  Import<decltype(cuDeviceGetCount)> count_devices{library, "cuDeviceGetCount"};
  Import<decltype(cuDeviceGet)> device{library, "cuDeviceGet"};
  Import<decltype(cuDeviceGetName)> device_name{library, "cuDeviceGetName"};
  Import<decltype(cuDeviceGetAttribute)> attribute{library, "cuDeviceGetAttribute"};
  Import<decltype(cuDevicePrimaryCtxRetain)> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Import<decltype(cuCtxPushCurrent_v2)> push_context{library, "cuCtxPushCurrent_v2"};
  Import<decltype(cuCtxPopCurrent_v2)> pop_context{library, "cuCtxPopCurrent_v2"};
  Import<decltype(cuStreamCreate)> create_stream{library, "cuStreamCreate"};
  Import<decltype(cuStreamSynchronize)> wait{library, "cuStreamSynchronize"};
  Import<decltype(cuMemAlloc_v2)> allocate{library, "cuMemAlloc_v2"};
  Import<decltype(cuMemHostAlloc)> allocate_pinned{library, "cuMemHostAlloc"};
  Import<decltype(cuMemFree_v2)> free{library, "cuMemFree_v2"};
  Import<decltype(cuMemcpyHtoDAsync_v2)> upload{library, "cuMemcpyHtoDAsync_v2"};
  Import<decltype(cuMemcpyDtoHAsync_v2)> download{library, "cuMemcpyDtoHAsync_v2"};
  Import<decltype(cuModuleLoadData)> load_module{library, "cuModuleLoadData"};
  Import<decltype(cuModuleGetFunction)> find_function{library, "cuModuleGetFunction"};
  Import<decltype(cuLaunchKernel)> launch{library, "cuLaunchKernel"};
  Import<decltype(cuEventCreate)> create_event{library, "cuEventCreate"};
  Import<decltype(cuEventRecord)> record{library, "cuEventRecord"};
  Import<decltype(cuEventElapsedTime)> elapsed{library, "cuEventElapsedTime"};
  Import<decltype(cuStreamBeginCapture_v2)> begin_capture{library, "cuStreamBeginCapture_v2"};
  Import<decltype(cuStreamEndCapture)> end_capture{library, "cuStreamEndCapture"};
  Import<decltype(cuGraphInstantiateWithFlags)> instantiate{library, "cuGraphInstantiateWithFlags"};
  Import<decltype(cuGraphExecUpdate_v2)> update_graph{library, "cuGraphExecUpdate_v2"};
  Import<decltype(cuGraphLaunch)> launch_graph{library, "cuGraphLaunch"};
  Import<decltype(cuGraphDestroy)> destroy_graph{library, "cuGraphDestroy"};
  Import<decltype(cuGraphExecDestroy)> destroy_instance{library, "cuGraphExecDestroy"};
};

// It outlives the destructors of statics, some of which may free tensors.
const Cuda& cu() {
  static const auto* const functions = new Cuda;
  return *functions;
}

void check_status(const char* function, CUresult status) {
  if (status == CUDA_SUCCESS) return;
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    throw MemoryError("CUDA ran out of memory in {}", function);
  const char* text = nullptr;
  cu().error_text.call(status, &text);
  const bool is_fatal = status >= CUDA_ERROR_ILLEGAL_ADDRESS && status <= CUDA_ERROR_LAUNCH_FAILED;
  throw DeviceError("CUDA's {} failed with error {} ({}){}", function, static_cast<int>(status),
                    text ? text : "unknown",
                    is_fatal ? ". Work that was queued earlier may be the cause" : "");
}

void check_status(const char* function, cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw MemoryError("cuBLAS ran out of memory in {}", function);
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError("{} failed with cublasStatus_t {}", function, static_cast<int>(status));
}

template <class Function, class... Args>
void checked(const Import<Function>& function, Args... arguments) {
  check_status(function.name, function.call(arguments...));
}

// For the functions that take a place for their result first.
template <class Result, class Function, class... Args>
Result result_of(const Import<Function>& function, Args... arguments) {
  Result result{};
  checked(function, &result, arguments...);
  return result;
}

struct Cublas {
  explicit Cublas(int major) : library(load_toolkit_library("cublas", major)) {}

  Library library;
  Import<decltype(cublasCreate_v2)> create{library, "cublasCreate_v2"};
  Import<decltype(cublasSetStream_v2)> set_stream{library, "cublasSetStream_v2"};
  Import<decltype(cublasSetWorkspace_v2)> set_workspace{library, "cublasSetWorkspace_v2"};
  Import<decltype(cublasSetMathMode)> set_math{library, "cublasSetMathMode"};
  Import<decltype(cublasSgemm_v2)> floats{library, "cublasSgemm_v2"};
  Import<decltype(cublasDgemm_v2)> doubles{library, "cublasDgemm_v2"};
  Import<decltype(cublasSgemmStridedBatched)> stacked_floats{library, "cublasSgemmStridedBatched"};
  Import<decltype(cublasDgemmStridedBatched)> stacked_doubles{library, "cublasDgemmStridedBatched"};
};

// A context is current for one thread, and the program may have its own there, so each call brings
// this one in and takes it out again.
class InContext : Pinned {
 public:
  explicit InContext(CUcontext context) { checked(cu().push_context, context); }
  ~InContext() {
    CUcontext popped = nullptr;
    cu().pop_context.call(&popped);
  }
};

CUdeviceptr address_of(Buffer buffer, size_t offset = 0) {
  return std::bit_cast<CUdeviceptr>(buffer) + offset;
}

int capability_of(CUdevice device) {
  const auto number = [&](CUdevice_attribute what) {
    return result_of<int>(cu().attribute, what, device);
  };
  return 10 * number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

// The newest toolkit that the driver can run, and that still knows the GPU: 13 starts at 7.5.
int toolkit_for(CUdevice device) {
  const int major = result_of<int>(cu().version) / 1000;
  return capability_of(device) < 75 ? std::min(major, 12) : major;
}

// A stream whose work can be gathered into a graph, which the GPU runs without gaps between the
// kernels. Addresses and numbers change from one replay to the next, so each is captured anew, and
// updates the instance of the last graph that had the same kernels. An update does not carry all
// that belongs to a kernel, such as its cluster sizes, and cuBLAS picks one by a product's form.
class Queue {
 public:
  void open() { stream_ = result_of<CUstream>(cu().create_stream, CU_STREAM_NON_BLOCKING); }

  /// The stream, for work that may be gathered. `form` is all that its kernel may depend on.
  CUstream for_work(std::initializer_list<int64_t> form) {
    if (gathers) forms_.insert(forms_.end(), form);
    if (gathers && !is_capturing_) {
      // Relaxed, since the pool may have to allocate meanwhile.
      checked(cu().begin_capture, stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
      is_capturing_ = true;
    }
    return stream_;
  }

  /// The stream, with all that has been gathered on it.
  CUstream flushed() {
    if (!std::exchange(is_capturing_, false)) return stream_;
    const Forms forms = std::exchange(forms_, {});
    CUgraph captured = nullptr;
    checked(cu().end_capture, stream_, &captured);
    const std::unique_ptr<CUgraph_st, decltype(cuGraphDestroy)*> graph(captured,
                                                                       cu().destroy_graph.call);
    if (instances_.size() == most_instances && !instances_.contains(forms))
      discard(instances_.begin()->first);
    CUgraphExecUpdateResultInfo outcome{};
    if (instances_.contains(forms) &&
        cu().update_graph.call(instances_[forms], captured, &outcome) != CUDA_SUCCESS)
      discard(forms);
    if (!instances_.contains(forms))
      instances_.emplace(forms, result_of<CUgraphExec>(cu().instantiate, captured, 0));
    checked(cu().launch_graph, instances_[forms], stream_);
    return stream_;
  }

  bool gathers = false;

 private:
  using Forms = std::vector<int64_t>;
  static constexpr size_t most_instances = 64;

  // One that is running is freed when it has finished.
  void discard(const Forms& forms) {
    checked(cu().destroy_instance, instances_.extract(forms).mapped());
  }

  CUstream stream_ = nullptr;
  bool is_capturing_ = false;
  Forms forms_;
  std::map<Forms, CUgraphExec> instances_;
};

// It uses the device's primary context, which cuBLAS shares. Like its Attachment it is never
// destroyed, so it frees nothing.
class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(CUdevice device)
      : compiler_(capability_of(device), toolkit_for(device)),
        blas_(toolkit_for(device)),
        context_(result_of<CUcontext>(cu().retain_context, device)) {
    const InContext here(context_);
    handle_ = result_of<cublasHandle_t>(blas_.create);
    ring_ = static_cast<std::byte*>(result_of<void*>(cu().allocate_pinned, ring_size, 0));
    queue_.open();
    for (CUevent& event : events_) event = result_of<CUevent>(cu().create_event, CU_EVENT_DEFAULT);
    checked(blas_.set_stream, handle_, queue_.flushed());
    // Without one of its own, cuBLAS would put allocations into each graph.
    const auto workspace = result_of<CUdeviceptr>(cu().allocate, workspace_size);
    checked(blas_.set_workspace, handle_, std::bit_cast<void*>(workspace), workspace_size);
  }

  Buffer allocate(size_t bytes) override {
    const InContext here(context_);
    CUdeviceptr address = 0;
    const CUresult status = cu().allocate.call(&address, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check_status(cu().allocate.name, status);
    return std::bit_cast<Buffer>(address);
  }

  void release(Buffer buffer) override {
    const InContext here(context_);
    checked(cu().wait, queue_.flushed());
    checked(cu().free, address_of(buffer));
  }

  // A copy may read the host's memory until the stream has reached it. So a large one is waited
  // for, and small ones go from a ring of pinned memory, which waits only when it comes round.
  void upload(Buffer to, size_t offset, std::span<const std::byte> from) override {
    const InContext here(context_);
    if (from.size() > ring_size / 8) {
      checked(cu().upload, address_of(to, offset), from.data(), from.size(), queue_.flushed());
      return checked(cu().wait, queue_.flushed());
    }
    if (ring_used_ + from.size() > ring_size) {
      checked(cu().wait, queue_.flushed());
      ring_used_ = 0;
    }
    std::byte* const staged = ring_ + ring_used_;
    std::ranges::copy(from, staged);
    ring_used_ += from.size();
    checked(cu().upload, address_of(to, offset), staged, from.size(), queue_.for_work({0}));
  }

  void download(std::span<std::byte> to, Buffer from, size_t offset) override {
    const InContext here(context_);
    checked(cu().download, to.data(), address_of(from, offset), to.size(), queue_.flushed());
    checked(cu().wait, queue_.flushed());
  }

  std::string identity() const override {
    return fmt::format("CUDA {}; {}", result_of<int>(cu().version), compiler_.identity());
  }

  std::string compile(const std::string& source) override { return compiler_.compile(source); }

  Kernel load(const std::string& binary, const std::string& name) override {
    const InContext here(context_);
    auto* const module = result_of<CUmodule>(cu().load_module, binary.c_str());
    return result_of<CUfunction>(cu().find_function, module, name.c_str());
  }

  void launch(Kernel kernel, int64_t groups, std::span<const Argument> arguments) override {
    SmallVector<void*, 32> places;
    for (const Argument argument : arguments)
      places.push_back(const_cast<std::byte*>(argument.data()));
    const InContext here(context_);
    checked(cu().launch, static_cast<CUfunction>(kernel), groups, 1, 1, group_size, 1, 1, 0,
            queue_.for_work({std::bit_cast<intptr_t>(kernel)}), places.data(), nullptr);
  }

  void multiply(const BlasProduct& product) override {
    const InContext here(context_);
    queue_.for_work({1, size_of(product.dtype), product.m, product.n, product.k, product.count,
                     product.adds, tf32_allowed});
    for (const BlasMatrix& x : {product.a, product.b, product.c})
      queue_.for_work({x.offset % 64, x.leading, x.step, x.transposed});
    checked(blas_.set_math, handle_,
            tf32_allowed ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    dispatch_floating(product.dtype, [&]<class T>() {
      if constexpr (sizeof(T) == 4) {
        gemm<T>(product, blas_.floats, blas_.stacked_floats);
      } else {
        gemm<T>(product, blas_.doubles, blas_.stacked_doubles);
      }
    });
  }

  void run_as_one(FunctionRef<void()> enqueue) override {
    const InContext here(context_);
    queue_.gathers = true;
    try {
      enqueue();
    } catch (...) {
      queue_.gathers = false;
      queue_.flushed();
      throw;
    }
    queue_.gathers = false;
    queue_.flushed();
  }

  void wait() override {
    const InContext here(context_);
    checked(cu().wait, queue_.flushed());
  }

  double time(FunctionRef<void()> enqueue) override {
    const InContext here(context_);
    checked(cu().record, events_[0], queue_.flushed());
    enqueue();
    checked(cu().record, events_[1], queue_.flushed());
    checked(cu().wait, queue_.flushed());
    return result_of<float>(cu().elapsed, events_[0], events_[1]) / 1e3;
  }

 private:
  static constexpr size_t ring_size = size_t{8} << 20;
  static constexpr size_t workspace_size = size_t{32} << 20;

  template <class T>
  void gemm(const BlasProduct& product, const auto& single, const auto& stacked) {
    const auto& [dtype, m, n, k, count, a, b, c, adds] = product;
    const T one = 1;
    const T kept = adds ? 1 : 0;
    const auto turn = [](const BlasMatrix& x) { return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto start = [](const BlasMatrix& x) {
      return std::bit_cast<T*>(address_of(x.buffer, x.offset * sizeof(T)));
    };
    if (count == 1) {
      return checked(single, handle_, turn(a), turn(b), m, n, k, &one, start(a), a.leading,
                     start(b), b.leading, &kept, start(c), c.leading);
    }
    checked(stacked, handle_, turn(a), turn(b), m, n, k, &one, start(a), a.leading, a.step,
            start(b), b.leading, b.step, &kept, start(c), c.leading, c.step, count);
  }

  CudaCompiler compiler_;
  Cublas blas_;
  CUcontext context_;
  Queue queue_;
  std::array<CUevent, 2> events_{};
  cublasHandle_t handle_ = nullptr;
  std::byte* ring_ = nullptr;
  size_t ring_used_ = 0;
};

}  // namespace

}  // namespace gpu

std::vector<DeviceOffer> find_cuda_devices() {
  using namespace gpu;
  checked(cu().init, 0);
  std::vector<DeviceOffer> offers;
  for (int i = 0, count = result_of<int>(cu().count_devices); i < count; ++i) {
    const auto device = result_of<CUdevice>(cu().device, i);
    std::array<char, 256> name{};
    checked(cu().device_name, name.data(), name.size() - 1, device);
    offers.push_back({name.data(), true, true,
                      [=] { return make_backend(std::make_unique<CudaDriver>(device), true); }});
  }
  return offers;
}

}  // namespace spool::detail::kernels
