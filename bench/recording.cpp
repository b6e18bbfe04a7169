#include "recording.h"

#include <spool/spool.h>

#include <algorithm>
#include <random>

#include "stopwatch.h"

namespace bench {
namespace {

using namespace spool;

bool is_ragged(const Tensor& x) { return !x.lod().empty(); }

// The same rows, with the lengths of their sequences in another order.
Inputs with_other_lengths(Inputs arguments, std::mt19937& random) {
  Tensor& x = *std::ranges::find_if(arguments, is_ragged);
  std::vector<int64_t> lengths = x.lod().lengths().back();
  std::ranges::shuffle(lengths, random);
  x = with_lod(x.detach(), Lod::from_lengths({lengths})).set_requires_grad();
  return arguments;
}

// Of spool's own memory, with the model, in a call that can be replayed.
// Small blocks that wait for reuse count too.
int64_t peak_kib(const Row& row, bool compiled) {
  release_cached_memory();
  const int64_t before = memory_use().in_use;
  const Workload workload = seeded(row.make, compiled);
  for (int call = 0; call < 3; ++call) workload.run();
  release_cached_memory();
  reset_peak_memory();
  workload.run();
  return (memory_use().peak - before) >> 10;
}

}  // namespace

void time_recording(const Row& row, double seconds) {
  const Workload eager = seeded(row.make, false);
  const Step replayed = compile(eager.step);
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same lengths in every run
  std::vector<std::pair<std::string, std::function<void()>>> ways = {
      {"eager", [&] { eager.run(); }},
      {"first call", [&] { compile(eager.step)(eager.arguments); }},
      {"replay", [&] { replayed(eager.arguments); }}};
  if (std::ranges::any_of(eager.arguments, is_ragged))
    ways.emplace_back("new lengths",
                      [&] { replayed(with_other_lengths(eager.arguments, random)); });

  constexpr int rounds = 5;
  std::vector<std::vector<double>> times(ways.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < ways.size(); ++i)
      times[i].push_back(median(time_calls(ways[i].second, seconds / rounds)));
  }
  for (size_t i = 0; i < ways.size(); ++i)
    fmt::print("{} {:>9.1f} us   ", ways[i].first, median(times[i]));
  fmt::print("peak KiB: eager {}, compiled {}\n", peak_kib(row, false), peak_kib(row, true));
}

void print_program(const Row& row) {
  const Workload workload = seeded(row.make, false);
  const auto compiled = compile(workload.step);
  for (int call = 0; call < 4; ++call) compiled(workload.arguments);
  fmt::print("\n{}\n", compiled.summary());
}

}  // namespace bench
