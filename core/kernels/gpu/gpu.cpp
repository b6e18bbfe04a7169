#include <spool/core/kernels/device_clock.h>
#include <spool/core/kernels/gpu/kernel_cache.h>
#include <spool/core/kernels/gpu/run.h>

#include <algorithm>
#include <array>

namespace spool::detail::kernels::gpu {

namespace {

// Unlike a thread's id, it is never used again.
uint64_t thread_number() {
  static constinit std::atomic<uint64_t> count = 0;
  thread_local const uint64_t number = count++;
  return number;
}

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Driver> driver, bool has_float64) {
  return std::make_unique<Gpu>(std::move(driver), has_float64);
}

Gpu::Gpu(std::unique_ptr<Driver> driver, bool has_float64)
    : driver_(std::move(driver)),
      has_float64_(has_float64),
      fault_(driver_->allocate(2 * sizeof(int64_t))) {
  if (!fault_) throw MemoryError("the device has no free memory at all");
  clear_fault();
}

bool Gpu::supports(const Instruction& instruction) const {
  return instruction.visit([]<class I>(const I& /*each*/) { return Runs<I>; });
}

void Gpu::run(const Instruction& instruction, Operands inputs, Operands outputs) {
  tell_thread();
  device_ = (outputs.empty() ? inputs : outputs)[0]->device();
  instruction.visit([&]<class I>(const I& each) {
    static_assert(Runs<I> || FastPath<I> || OnHost<I>, "a back end has every primitive");
    if constexpr (Runs<I>) gpu::run(*this, each, inputs, outputs);
  });
}

void Gpu::wait() {
  tell_thread();
  driver_->wait();
  if (checks_.empty()) return;
  std::array<int64_t, 2> fault{};
  driver_->download(std::as_writable_bytes(std::span(fault)), fault_, 0);
  const std::vector<Pending> checks = std::exchange(checks_, {});
  if (fault[0] == 0) return;
  clear_fault();
  // This thread's writes were skipped too, so it hears of another's failure as well.
  const auto& [check, thread, unused] = checks[fault[0] - 1];
  if (thread != thread_number()) untold_.push_back({check, thread, fault[1]});
  check.failure.raise(check.failure, fault[1]);
}

// The flag is down again, so the thread must not go on with the results of its failure.
void Gpu::tell_thread() {
  const auto own = std::ranges::find(untold_, thread_number(), &Pending::thread);
  if (own == untold_.end()) return;
  const Pending failure = std::move(*own);
  untold_.erase(own);
  failure.check.failure.raise(failure.check.failure, failure.value);
}

void Gpu::launch(const Variant& variant, int64_t groups, std::span<const Argument> arguments) {
  Kernel& kernel = kernels_[variant];
  if (!kernel) {
    const std::string source = print_source(variant, has_float64_);
    with_room([&] { kernel = load_or_compile(*driver_, source, std::string(variant.kernel)); });
  }
  submit([&] { driver_->launch(kernel, groups, arguments); });
}

void Gpu::multiply(const BlasProduct& product) {
  submit([&] { driver_->multiply(product); });
}

int64_t Gpu::enlist(const Check& check) {
  // Shapes that keep changing would make the list grow for as long as nothing waits.
  constexpr size_t most_checks = 256;
  const auto found = std::ranges::find_if(checks_, [&](const Pending& each) {
    return each.check == check && each.thread == thread_number();
  });
  if (found != checks_.end()) return found - checks_.begin() + 1;
  if (checks_.size() == most_checks) wait();
  checks_.push_back({check, thread_number()});
  return std::ssize(checks_);
}

void Gpu::clear_fault() {
  constexpr std::array<int64_t, 2> none{};
  driver_->upload(fault_, 0, std::as_bytes(std::span(none)));
}

void Gpu::submit(FunctionRef<void()> enqueue) {
  ++device_traffic.launches;
  if (!device_clock.is_read) return with_room(enqueue);
  with_room([&] { device_clock.seconds += driver_->time(enqueue); });
}

// A driver needs memory of its own for code and for workspaces, and the pool may hold all there is.
void Gpu::with_room(FunctionRef<void()> call) const {
  try {
    call();
  } catch (const MemoryError&) {
    release_cached_memory(device_);
    call();
  }
}

}  // namespace spool::detail::kernels::gpu
