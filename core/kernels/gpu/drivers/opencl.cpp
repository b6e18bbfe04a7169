// OpenCL 1.2, with CLBlast for the products.
#include <spool/core/kernels/gpu/driver.h>
#include <spool/core/system/detail/library.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clblast_c.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace spool::detail::kernels {
namespace gpu {
namespace {

struct OpenCl {
  Library library{{"libOpenCL.so.1"},
                  "Install your GPU's OpenCL driver, or pocl-opencl-icd to run on the processor"};
  Import<decltype(clGetPlatformIDs)> platform_ids{library, "clGetPlatformIDs"};
  Import<decltype(clGetDeviceIDs)> device_ids{library, "clGetDeviceIDs"};
  Import<decltype(clGetDeviceInfo)> device_info{library, "clGetDeviceInfo"};
  Import<decltype(clCreateContext)> create_context{library, "clCreateContext"};
  Import<decltype(clCreateCommandQueue)> create_queue{library, "clCreateCommandQueue"};
  Import<decltype(clCreateBuffer)> create_buffer{library, "clCreateBuffer"};
  Import<decltype(clReleaseMemObject)> release_buffer{library, "clReleaseMemObject"};
  Import<decltype(clEnqueueWriteBuffer)> write{library, "clEnqueueWriteBuffer"};
  Import<decltype(clEnqueueReadBuffer)> read{library, "clEnqueueReadBuffer"};
  Import<decltype(clEnqueueCopyBuffer)> copy{library, "clEnqueueCopyBuffer"};
  Import<decltype(clCreateProgramWithSource)> from_source{library, "clCreateProgramWithSource"};
  Import<decltype(clCreateProgramWithBinary)> from_binary{library, "clCreateProgramWithBinary"};
  Import<decltype(clBuildProgram)> build{library, "clBuildProgram"};
  Import<decltype(clGetProgramBuildInfo)> build_info{library, "clGetProgramBuildInfo"};
  Import<decltype(clGetProgramInfo)> program_info{library, "clGetProgramInfo"};
  Import<decltype(clReleaseProgram)> release_program{library, "clReleaseProgram"};
  Import<decltype(clCreateKernel)> create_kernel{library, "clCreateKernel"};
  Import<decltype(clSetKernelArg)> set_argument{library, "clSetKernelArg"};
  Import<decltype(clEnqueueNDRangeKernel)> enqueue{library, "clEnqueueNDRangeKernel"};
  Import<decltype(clEnqueueMarkerWithWaitList)> mark{library, "clEnqueueMarkerWithWaitList"};
  Import<decltype(clGetEventProfilingInfo)> event_time{library, "clGetEventProfilingInfo"};
  Import<decltype(clReleaseEvent)> release_event{library, "clReleaseEvent"};
  Import<decltype(clFlush)> flush{library, "clFlush"};
  Import<decltype(clFinish)> finish{library, "clFinish"};
};

struct ClBlast {
  Library library{{"libclblast.so.1", "libclblast.so"}, "Install CLBlast: libclblast1 on Debian"};
  Import<decltype(CLBlastSgemm)> floats{library, "CLBlastSgemm"};
  Import<decltype(CLBlastDgemm)> doubles{library, "CLBlastDgemm"};
  // Not the strided ones, which lose offsets and strides once the sizes are whole tiles.
  Import<decltype(CLBlastSgemmBatched)> stacked_floats{library, "CLBlastSgemmBatched"};
  Import<decltype(CLBlastDgemmBatched)> stacked_doubles{library, "CLBlastDgemmBatched"};
};

// Both outlive the destructors of statics, some of which may free tensors.
const OpenCl& cl() {
  static const auto* const functions = new OpenCl;
  return *functions;
}

const ClBlast& clblast() {
  static const auto* const functions = new ClBlast;
  return *functions;
}

// OpenCL takes a buffer's memory when it is first used, so any call may find that there is none.
void check_status(const char* function, int status) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    throw MemoryError("OpenCL ran out of memory in {}", function);
  if (status != CL_SUCCESS) throw DeviceError("OpenCL's {} failed with error {}", function, status);
}

template <class Function, class... Args>
void cl_checked(const Import<Function>& function, Args... arguments) {
  check_status(function.name, function.call(arguments...));
}

// For the functions that return an object, and take a place for their status last.
template <class Function, class... Args>
auto created(const Import<Function>& function, Args... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function.call(arguments..., &status);
  check_status(function.name, status);
  return object;
}

template <class T>
T number_about(cl_device_id device, cl_device_info what) {
  T value{};
  cl_checked(cl().device_info, device, what, sizeof value, &value, nullptr);
  return value;
}

template <class Function, class... Args>
std::string text_from(const Import<Function>& function, Args... arguments) {
  size_t size = 0;
  cl_checked(function, arguments..., size_t{0}, nullptr, &size);
  std::string text(size, '\0');
  cl_checked(function, arguments..., size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(cl_device_id device)
      : device_(device),
        context_(created(cl().create_context, nullptr, 1, &device_, nullptr, nullptr)),
        queue_(created(cl().create_queue, context_, device_, CL_QUEUE_PROFILING_ENABLE)),
        room_(number_about<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
        largest_(number_about<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)) {
    clblast();
    const auto arithmetic = number_about<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
    if ((arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  // The count is kept here, since OpenCL hands out more buffers than it has memory for.
  Buffer allocate(size_t bytes) override {
    if (bytes > std::min(room_, largest_)) return nullptr;
    cl_mem buffer = cl().create_buffer.call(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
    if (buffer) room_ -= sizes_[buffer] = bytes;
    return buffer;
  }

  void release(Buffer buffer) override {
    wait();  // so that the memory is free when this returns
    room_ += sizes_.extract(buffer).mapped();
    cl_checked(cl().release_buffer, static_cast<cl_mem>(buffer));
  }

  // A write that blocks waits for the whole queue. A few bytes go through a buffer of their own.
  void upload(Buffer to, size_t offset, std::span<const std::byte> from) override {
    constexpr size_t most_staged = size_t{1} << 20;
    auto* const target = static_cast<cl_mem>(to);
    if (from.size() > most_staged)
      return cl_checked(cl().write, queue_, target, CL_TRUE, offset, from.size(), from.data(), 0,
                        nullptr, nullptr);
    const Owned<cl_mem> staged(
        created(cl().create_buffer, context_, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, from.size(),
                const_cast<std::byte*>(from.data())),
        cl().release_buffer.call);
    cl_checked(cl().copy, queue_, staged.get(), target, 0, offset, from.size(), 0, nullptr,
               nullptr);
  }

  void download(std::span<std::byte> to, Buffer from, size_t offset) override {
    cl_checked(cl().read, queue_, static_cast<cl_mem>(from), CL_TRUE, offset, to.size(), to.data(),
               0, nullptr, nullptr);
  }

  std::string identity() const override {
    const auto about = [&](cl_device_info what) {
      return text_from(cl().device_info, device_, what);
    };
    return fmt::format("{}; {}; {}; {}", about(CL_DEVICE_NAME), about(CL_DEVICE_VERSION),
                       about(CL_DRIVER_VERSION), options_);
  }

  std::string compile(const std::string& source) override {
    const char* text = source.c_str();
    const auto program = built(created(cl().from_source, context_, 1, &text, nullptr));
    size_t size = 0;
    cl_checked(cl().program_info, program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size,
               nullptr);
    std::string binary(size, '\0');
    char* place = binary.data();
    cl_checked(cl().program_info, program.get(), CL_PROGRAM_BINARIES, sizeof place,
               static_cast<void*>(&place), nullptr);
    return binary;
  }

  Kernel load(const std::string& binary, const std::string& name) override {
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const auto program =
        built(created(cl().from_binary, context_, 1, &device_, &size, &bytes, nullptr));
    return created(cl().create_kernel, program.get(), name.c_str());
  }

  void launch(Kernel kernel, int64_t groups, std::span<const Argument> arguments) override {
    auto* const handle = static_cast<cl_kernel>(kernel);
    for (cl_uint i = 0; i < arguments.size(); ++i)
      cl_checked(cl().set_argument, handle, i, arguments[i].size(), arguments[i].data());
    const size_t group = group_size;
    const size_t threads = groups * group;
    cl_checked(cl().enqueue, queue_, handle, 1, nullptr, &threads, &group, 0, nullptr, nullptr);
    // Some drivers start nothing until they are told to.
    if (++launches_ % 16 == 0) cl_checked(cl().flush, queue_);
  }

  void multiply(const BlasProduct& product) override {
    if (product.dtype == DType::f32)
      return gemm<float>(product, clblast().floats, clblast().stacked_floats);
    gemm<double>(product, clblast().doubles, clblast().stacked_doubles);
  }

  void wait() override { cl_checked(cl().finish, queue_); }

  double time(FunctionRef<void()> enqueue) override {
    const Owned<cl_event> before = mark();
    enqueue();
    const Owned<cl_event> after = mark();
    wait();
    return static_cast<double>(nanoseconds_at(after.get()) - nanoseconds_at(before.get())) / 1e9;
  }

 private:
  template <class T>
  void gemm(const BlasProduct& product, const auto& single, const auto& stacked) {
    const auto& [dtype, m, n, k, count, a, b, c, adds] = product;
    const auto turn = [](const BlasMatrix& x) {
      return x.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
    };
    const auto memory = [](const BlasMatrix& x) { return static_cast<cl_mem>(x.buffer); };
    const auto starts = [&](const BlasMatrix& x, int64_t rows, int64_t columns) {
      std::vector<size_t> all(product.count);
      for (int64_t i = 0; i < product.count; ++i) all[i] = x.offset + i * x.step;
      if (all.back() + x.leading * (x.transposed ? rows : columns) > INT32_MAX)
        throw DeviceError(
            "matmul: CLBlast reaches only the first 2^31 elements of a tensor's memory");
      return all;
    };
    const std::array offsets = {starts(a, m, k), starts(b, k, n), starts(c, m, n)};
    const std::vector<T> ones(count, 1), kept(count, adds ? 1 : 0);
    if (count == 1) {
      return cl_checked(single, CLBlastLayoutColMajor, turn(a), turn(b), m, n, k, ones[0],
                        memory(a), a.offset, a.leading, memory(b), b.offset, b.leading, kept[0],
                        memory(c), c.offset, c.leading, &queue_, nullptr);
    }
    cl_checked(stacked, CLBlastLayoutColMajor, turn(a), turn(b), m, n, k, ones.data(), memory(a),
               offsets[0].data(), a.leading, memory(b), offsets[1].data(), b.leading, kept.data(),
               memory(c), offsets[2].data(), c.leading, count, &queue_, nullptr);
  }

  Owned<cl_program> built(cl_program handle) const {
    Owned<cl_program> program(handle, cl().release_program.call);
    const cl_int status = cl().build.call(handle, 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      throw DeviceError("OpenCL cannot build a kernel:\n{}",
                        text_from(cl().build_info, handle, device_, CL_PROGRAM_BUILD_LOG));
    }
    check_status(cl().build.name, status);
    return program;
  }

  Owned<cl_event> mark() {
    cl_event event = nullptr;
    cl_checked(cl().mark, queue_, 0, nullptr, &event);
    return {event, cl().release_event.call};
  }

  static int64_t nanoseconds_at(cl_event event) {
    cl_ulong nanoseconds = 0;
    cl_checked(cl().event_time, event, CL_PROFILING_COMMAND_END, sizeof nanoseconds, &nanoseconds,
               nullptr);
    return static_cast<int64_t>(nanoseconds);
  }

  cl_device_id device_;
  cl_context context_;
  cl_command_queue queue_;
  std::string options_ = "-cl-std=CL1.2 -w";
  size_t room_, largest_;
  std::map<Buffer, size_t> sizes_;
  int64_t launches_ = 0;
};

// Both calls that list things report an empty list as an error.
template <class Item, class Function, class... Args>
std::vector<Item> listed(const Import<Function>& function, Args... arguments) {
  cl_uint count = 0;
  if (function.call(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  cl_checked(function, arguments..., count, items.data(), nullptr);
  return items;
}

}  // namespace

}  // namespace gpu

// The GPUs come first.
std::vector<DeviceOffer> find_opencl_devices() {
  using namespace gpu;
  std::vector<DeviceOffer> offers;
  for (cl_platform_id platform : listed<cl_platform_id>(cl().platform_ids)) {
    for (cl_device_id device :
         listed<cl_device_id>(cl().device_ids, platform, CL_DEVICE_TYPE_ALL)) {
      const auto type = number_about<cl_device_type>(device, CL_DEVICE_TYPE);
      const bool has_float64 =
          text_from(cl().device_info, device, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") !=
          std::string::npos;
      const bool is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
      const auto place =
          is_gpu ? std::ranges::find(offers, false, &DeviceOffer::is_gpu) : offers.end();
      offers.insert(place,
                    {text_from(cl().device_info, device, CL_DEVICE_NAME), is_gpu, has_float64, [=] {
                       return make_backend(std::make_unique<OpenClDriver>(device), has_float64);
                     }});
    }
  }
  if (offers.empty())
    throw DeviceError(
        "OpenCL finds no device. Install your GPU's OpenCL driver, or pocl-opencl-icd to run on "
        "the processor");
  return offers;
}

}  // namespace spool::detail::kernels
