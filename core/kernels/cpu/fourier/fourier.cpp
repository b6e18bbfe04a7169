#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cmath>
#include <memory>
#include <mutex>
#include <numbers>

namespace spool::detail::kernels::cpu {
namespace {

// A longer signal leaves the cache, and is cut into shorter ones.
constexpr int64_t most_fourier_points = 8192;

// Null for a length that the kernel does not take.
std::shared_ptr<const FourierPlan> make_fourier_plan(int64_t length, int64_t points) {
  if (points > most_fourier_points) return nullptr;
  const auto plan = std::make_shared<FourierPlan>();
  plan->length = length;
  plan->points = points;
  int64_t rest = points;
  for (int radix = 2; radix <= largest_radix; ++radix) {
    while (rest % radix == 0)
      rest /= plan->radices.emplace_back(radix == 2 && rest % 4 == 0 ? 4 : radix);
  }
  if (rest > 1) return nullptr;

  for (int64_t bin = 0; bin <= points; ++bin) {
    int64_t place = 0, digits = bin;
    for (const int radix : plan->radices) place = place * radix + digits % radix, digits /= radix;
    plan->places.push_back(static_cast<int32_t>(place));
  }
  auto& [singles, doubles] = plan->roots;
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi *
                         static_cast<double>(2 * k > length ? k - length : k) /
                         static_cast<double>(length);
    for (const double part : {std::cos(angle), std::sin(angle)})
      singles.push_back(
          static_cast<float>(doubles.emplace_back(4 * k % length == 0 ? std::round(part) : part)));
  }
  return plan;
}

std::shared_ptr<const FourierPlan> fourier_plan(int64_t length, int64_t points) {
  static std::mutex mutex;
  static std::array<std::shared_ptr<const FourierPlan>, 16> latest;
  static size_t made = 0;
  const std::scoped_lock lock(mutex);
  for (const auto& plan : latest) {
    if (plan && plan->length == length && plan->points == points) return plan;
  }
  auto plan = make_fourier_plan(length, points);
  if (plan) latest[made++ % latest.size()] = plan;
  return plan;
}

}  // namespace

void run(const Fourier& instruction, Operands inputs, Operands outputs) {
  if (outputs[0]->numel() == 0) return;
  const int64_t length = std::max(inputs[0]->shape()[-1], outputs[0]->shape()[-1]);
  const bool takes_pairs = inputs.size() != outputs.size() && length % 2 == 0;
  const auto plan = fourier_plan(length, takes_pairs ? length / 2 : length);
  if (!plan) return decompose(instruction, inputs, outputs);
  constexpr int64_t group = 16;  // signals, which fill the widest vectors
  const int64_t signals = outputs[0]->numel() / outputs[0]->shape()[-1];
  share_out(divide_up(signals, group), 2 * group * length, [&](int64_t begin, int64_t end) {
    vectors().transform(
        {*plan, instruction, inputs, outputs, begin * group, std::min(end * group, signals)});
  });
}

}  // namespace spool::detail::kernels::cpu
