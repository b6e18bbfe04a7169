// Devices by name. attachment.h has what stands behind one.
#include <spool/core/base/error.h>
#include <spool/core/device.h>
#include <spool/core/kernels/attachment.h>
#include <spool/core/system/processor.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ostream>

namespace spool {

constinit thread_local int16_t detail::chosen_device = -1;

namespace {

namespace kernels = detail::kernels;

// The devices of one driver.
struct DeviceFamily {
  DeviceFamily(std::string_view name, std::vector<kernels::DeviceOffer> (*find)()) {
    try {
      for (kernels::DeviceOffer& offer : find())
        members.push_back(attach(fmt::format("{}:{}", name, members.size()), std::move(offer)));
    } catch (const Error& error) {
      why_none = error.what();
    }
  }

  std::vector<Device> members;
  std::string why_none = "the driver finds no device";
};

// A driver is loaded when it is first asked for. The list outlives the destructors of statics.
const DeviceFamily& cuda_family() {
  static const auto* const family = new DeviceFamily("cuda", kernels::find_cuda_devices);
  return *family;
}

const DeviceFamily& opencl_family() {
  static const auto* const family = new DeviceFamily("opencl", kernels::find_opencl_devices);
  return *family;
}

[[noreturn]] void refuse_device(std::string_view name, std::string_view reason) {
  std::vector<std::string> present;
  for (const Device device : devices())
    present.push_back(device.is_cpu() ? "cpu" : describe(device));
  throw DeviceError("there is no device {:?}: {}.\nThe devices here are: {}.", name, reason,
                    fmt::join(present, ", "));
}

// One that is there but cannot be used, as without its toolkit, is passed over.
Device find_best_gpu() {
  std::vector<std::string> reasons;
  for (const auto family : {cuda_family, opencl_family}) {
    reasons.push_back(family().members.empty() ? family().why_none : "no device is a GPU");
    for (const Device device : family().members) {
      if (!is_gpu(device)) continue;
      try {
        kernels::attachment_of(device).backend();
        return device;
      } catch (const DeviceError& error) {
        reasons.back() = error.what();
      }
    }
  }
  refuse_device("gpu", fmt::format("for CUDA, {}; for OpenCL, {}", reasons[0], reasons[1]));
}

Device find_device(std::string_view name) {
  if (name == "cpu") return {};
  if (name == "gpu") return find_best_gpu();
  const std::string_view kind = name.substr(0, name.find(':'));
  const std::string_view digits = kind == name ? "0" : name.substr(kind.size() + 1);
  size_t number = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), number);
  if ((kind != "cuda" && kind != "opencl") || fault != std::errc() || end != digits.end())
    refuse_device(name, "a name is cpu, gpu, cuda or opencl, or has a number, as in cuda:1");
  const DeviceFamily& family = kind == "cuda" ? cuda_family() : opencl_family();
  if (family.members.empty()) refuse_device(name, family.why_none);
  if (number >= family.members.size())
    refuse_device(name, fmt::format("the last is {}", family.members.back()));
  return family.members[number];
}

Device device_from_environment() {
  const char* name = std::getenv("SPOOL_DEVICE");
  try {
    return name && *name != '\0' ? Device(name) : Device();
  } catch (const DeviceError& error) {
    throw DeviceError("SPOOL_DEVICE: {}", error.what());
  }
}

}  // namespace

Device::Device(std::string_view name) : id_(find_device(name).id_) {
  if (!is_cpu()) kernels::attachment_of(*this).backend();  // so that a failure shows here
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : kernels::attachment_of(device).name;
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

std::string describe(Device device) {
  return fmt::format(
      "{} ({})", device,
      device.is_cpu() ? describe_backend() : kernels::attachment_of(device).offer.hardware);
}

std::vector<Device> devices() {
  std::vector<Device> all = {Device()};
  for (const auto family : {cuda_family, opencl_family})
    std::ranges::copy(family().members, std::back_inserter(all));
  return all;
}

bool is_gpu(Device device) {
  return !device.is_cpu() && kernels::attachment_of(device).offer.is_gpu;
}

bool has_float64(Device device) {
  return device.is_cpu() || kernels::attachment_of(device).offer.has_float64;
}

Device default_device() {
  if (detail::chosen_device >= 0)
    return Device(static_cast<detail::DeviceId>(detail::chosen_device));
  static const Device from_environment = device_from_environment();
  return from_environment;
}

void synchronize() {
  for (kernels::Attachment* attachment : kernels::attachments()) attachment->wait();
}

DeviceCounts device_counts() {
  const auto& [launches, uploads, downloads] = kernels::device_traffic;
  return {launches, uploads, downloads};
}

MemoryUse memory_use(Device device) {
  return device.is_cpu() ? memory_use() : kernels::attachment_of(device).memory_use();
}

void reset_peak_memory(Device device) {
  device.is_cpu() ? reset_peak_memory() : kernels::attachment_of(device).reset_peak();
}

void release_cached_memory(Device device) {
  device.is_cpu() ? release_cached_memory() : kernels::attachment_of(device).release_cached();
}

void set_tf32(bool allowed) { kernels::tf32_allowed = allowed; }

}  // namespace spool
