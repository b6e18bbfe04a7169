// Times spool alone. README.md in this folder describes the method.
#include <spool/spool.h>
#include <spool/train/command_line.h>

#include <regex>

#include "cliffs.h"
#include "ragged.h"
#include "recording.h"
#include "rows.h"
#include "small_rows.h"
#include "stopwatch.h"
#include "worker.h"

namespace bench {
namespace {

using namespace spool;

std::vector<Row> all_rows() {
  std::vector<Row> rows = gradient_rows();
  for (Row& row : training_rows()) rows.push_back(std::move(row));
  return rows;
}

void time_row(const Row& row, bool compiled, double seconds) {
  const Workload workload = seeded(row.make, compiled);
  const std::vector<double> times = time_calls([&] { workload.run(); }, seconds);
  const double middle = median(times);
  fmt::print("min {:>9.1f} us   median {:>9.1f} us", std::ranges::min(times), middle);
  if (workload.flops > 0) fmt::print("{:>9.1f} GFLOP/s", workload.flops / middle / 1e3);
  if (const int64_t bytes = workload.bytes_read + workload.bytes_written)
    fmt::print("{:>9.1f} GB/s", bytes / middle / 1e3);
  fmt::print("\n");
}

// Times the row and its variants in turn, and compares them round by round.
void time_neighbours(const Row& row, bool compiled, double seconds, int rounds) {
  struct Variant {
    std::string difference;
    Workload workload;
    std::string instructions = instruction_sets().front();
    std::vector<double> times = {}, ratios = {};
  };
  std::vector<Variant> variants = {{"the row itself", seeded(row.make, compiled)}};
  for (const auto& [difference, make] : row.neighbours)
    variants.push_back({difference, seeded(make, compiled)});
  variants.push_back({"float64", seeded(row.make, compiled, DType::f64)});
  for (const std::string& name : instruction_sets())
    if (name != instruction_sets().front())
      variants.push_back({name, seeded(row.make, compiled), name});

  const Variant& own = variants.front();
  for (int round = 0; round < rounds; ++round) {
    for (Variant& variant : variants) {
      set_instruction_set(variant.instructions);
      variant.times.push_back(
          median(time_calls([&] { variant.workload.run(); }, seconds / rounds)));
      variant.ratios.push_back(variant.times.back() / variant.workload.work /
                               (own.times.back() / own.workload.work));
    }
  }
  set_instruction_set(own.instructions);

  fmt::print("{:>14}{:>8}{:>15}\n", "time, us", "work", "time per work");
  for (const Variant& variant : variants) {
    fmt::print("  {:<20}{:>14.1f}{:>7.2f}x{:>14.2f}x\n", variant.difference, median(variant.times),
               variant.workload.work / own.workload.work, median(variant.ratios));
  }
}

// spool's side makes the inputs, so its `load` writes the file that the peers' reads.
void serve_driver(bool compiled) {
  Workload workload;
  const auto load = [&](std::istream& words) {
    std::string name, path;
    words >> name >> std::quoted(path);
    const std::vector<Row> rows = name.starts_with("cost/") ? cost_rows() : all_rows();
    const auto row = std::ranges::find(rows, name, &Row::name);
    if (row == rows.end()) throw ValueError("there is no row {:?}", name);
    workload = seeded(row->make, compiled);
    if (!path.empty()) save_safetensors(path, workload.inputs);
    return fmt::format("{} {} {}", workload.flops, workload.bytes_read, workload.bytes_written);
  };
  serve(
      describe(default_device()), load,
      [&](const std::string& path) { save_safetensors(path, workload.results(workload)); },
      [&] { workload.run(); });
}

}  // namespace

Workload seeded(const Maker& make, bool compiled, DType dtype) {
  manual_seed(1);
  Workload workload = make(dtype);
  if (compiled) workload.step = compile(workload.step);
  if (default_device().is_cpu()) return workload;
  workload.step = [step = workload.step](const Inputs& in) {
    std::vector<Tensor> results = step(in);
    synchronize();
    return results;
  };
  return workload;
}

}  // namespace bench

int main(int argc, char** argv) try {
  using namespace bench;
  std::string mode = "time";
  std::string filter;
  double seconds = 0.5;
  int rounds = 5;
  bool compiled = false;
  const std::vector<std::string> patterns =
      spool::CommandLine("Times the rows whose names match, on SPOOL_NUM_THREADS threads.",
                         "[REGEX]")
          .option("--seconds", seconds, "for each row, or each size")
          .option("--mode", mode,
                  "time; near, for sizes near each row's; recording, for what compile() costs; "
                  "summary, for what it makes; serve, for compare.py")
          .flag("--compiled", compiled, "run each iteration through compile()")
          .option("--rounds", rounds, "into which the mode `near` divides the seconds", 1)
          .option("--benchmark_filter", filter, "the same as REGEX")
          .parse(argc, argv);
  if (patterns.size() > 1) throw ValueError("give one REGEX, such as 'mlp|cnn'");
  if (!patterns.empty()) filter = patterns.front();
  if (mode == "serve") {
    serve_driver(compiled);
    return EXIT_SUCCESS;
  }
  const std::map<std::string, std::function<void(const Row&)>> modes = {
      {"time", [&](const Row& row) { time_row(row, compiled, seconds); }},
      {"near", [&](const Row& row) { time_neighbours(row, compiled, seconds, rounds); }},
      {"recording", [&](const Row& row) { time_recording(row, seconds); }},
      {"summary", print_program}};
  if (!modes.contains(mode)) throw ValueError("there is no mode {:?}", mode);

  const std::regex wanted(filter);
  int matches = 0;
  const auto begin_row = [&](const std::string& name) {
    if (!std::regex_search(name, wanted)) return false;
    if (matches++ == 0) fmt::print("{}\n", describe(default_device()));
    std::fflush(stdout);
    fmt::print("{:<22}", name);
    return true;
  };
  for (const Row& row : all_rows()) {
    if (begin_row(row.name)) modes.at(mode)(row);
  }
  for (const Row& row : cost_rows()) {
    if (mode == "time" && !filter.empty() && begin_row(row.name)) time_row(row, false, seconds);
  }
  if (mode == "time" && begin_row("ragged/lstm_memory")) compare_ragged_memory();
  if (mode == "time" && !filter.empty()) compare_cliffs(begin_row, seconds);
  if (mode == "time" && !filter.empty()) compare_with_floors(begin_row, seconds);
  if (matches == 0) throw ValueError("no row's name matches {:?}", filter);
} catch (const std::exception& error) {
  return spool::report_error(error);
}
