#include "support/devices.h"

#include <spool/core/kernels/backend.h>
#include <spool/core/kernels/cpu/run.h>

#include <cstring>
#include <deque>
#include <limits>
#include <map>
#include <set>

namespace testing {
namespace {

namespace kernels = detail::kernels;
using kernels::Buffer;
using kernels::Instruction;
using kernels::Operands;

class PlainBackend final : public kernels::Backend, kernels::DeviceMemory {
 public:
  explicit PlainBackend(size_t capacity) : room_(capacity) {}

  DeviceMemory& memory() override { return *this; }

  // Fresh memory holds NaNs, so that an element which nothing writes shows.
  Buffer allocate(size_t bytes) override {
    if (bytes > std::min<size_t>(room_, size_t{1} << 32)) return nullptr;
    room_ -= bytes;
    std::vector<std::byte> block(bytes, std::byte{0xFF});
    std::byte* const start = block.data();
    blocks_[start] = std::move(block);
    return start;
  }

  void release(Buffer buffer) override { room_ += blocks_.extract(buffer).mapped().size(); }

  void upload(Buffer to, size_t offset, std::span<const std::byte> from) override {
    std::memcpy(static_cast<std::byte*>(to) + offset, from.data(), from.size());
  }

  void download(std::span<std::byte> to, Buffer from, size_t offset) override {
    std::memcpy(to.data(), static_cast<std::byte*>(from) + offset, to.size());
  }

  bool supports(const Instruction& instruction) const override {
    instructions_seen().insert(instruction.index());
    return false;
  }

  void run(const Instruction& instruction, Operands inputs, Operands outputs) override {
    instructions_seen().insert(instruction.index());
    std::deque<detail::Array> kept;
    const auto on_host = [&](Operands arrays) {
      std::vector<const detail::Array*> views;
      for (const detail::Array* x : arrays) views.push_back(&kept.emplace_back(as_host_memory(*x)));
      return views;
    };
    const auto given = on_host(inputs);
    const auto made = on_host(outputs);
    instruction.visit([&]<class I>(const I& each) {
      if constexpr (!kernels::FastPath<I>) kernels::cpu::run(each, given, made);
    });
  }

  void wait() override {}

 private:
  static detail::Array as_host_memory(const detail::Array& x) {
    if (x.device().is_cpu()) return x;
    const auto* start = static_cast<std::byte*>(kernels::buffer_of(x)) + x.offset();
    return detail::Array::borrow(start, {}, x.dtype(), false).view(x.shape(), x.strides());
  }

  size_t room_;
  std::map<Buffer, std::vector<std::byte>> blocks_;
};

}  // namespace

Device make_plain_device(bool has_float64, size_t capacity) {
  static int count = 0;
  return kernels::attach(fmt::format("plain:{}", count++),
                         {"host memory", false, has_float64,
                          [=] { return std::make_unique<PlainBackend>(capacity); }});
}

Device plain_device() {
  static const Device device = make_plain_device();
  return device;
}

std::set<size_t>& instructions_seen() {
  static std::set<size_t> seen;
  return seen;
}

Device tested_device() {
  const char* name = std::getenv("SPOOL_TEST_DEVICE");
  return name ? Device(name) : plain_device();
}

std::vector<Tensor> computed_on(Device device, const Computation& compute) {
  const UseDevice there(device);
  manual_seed(5);
  return compute();
}

void check_in_every_way(const Function& f, const Inputs& inputs, const Tensor& expected) {
  for (const Device device : {Device(), tested_device()}) {
    const UseDevice there(device);
    Inputs placed;
    for (const Tensor& x : inputs)
      placed.push_back(to(x.detach(), device).detach().set_requires_grad(x.requires_grad()));
    const auto compiled = compile([&](const Inputs& in) { return f(in).detach(); });
    for (int call = 0; call < 4; ++call) {
      CAPTURE(device, call);
      CHECK(near(to(call == 0 ? f(placed).detach() : compiled(placed), Device()), expected));
    }
  }
}

void check_against_cpu(Device device, const Computation& compute, double roundings) {
  const std::vector<Tensor> expected = computed_on(Device(), compute);
  const std::vector<Tensor> actual = computed_on(device, compute);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    INFO("result " << i << " on " << device);
    CHECK(actual[i].device() == device);
    CHECK(actual[i].lod() == expected[i].lod());
    const double rounding = expected[i].dtype() == DType::f64
                                ? std::numeric_limits<double>::epsilon()
                                : std::numeric_limits<float>::epsilon();
    CHECK((is_floating(expected[i].dtype()) ? near(actual[i], expected[i], roundings * rounding)
                                            : same(actual[i], expected[i])));
  }
}

}  // namespace testing
