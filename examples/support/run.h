#pragma once

#include <spool/spool.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <optional>

#include "command_line.h"
#include "progress.h"
#include "ranks.h"

namespace example {

/// What the training examples share: their common options, a progress bar, a checkpoint and curves.
///
///     const auto step = run.compile([&](const Tensor& x, const Tensor& y) { ...; return loss; });
///     run.resume(net, adam, loader, epochs);
///     while (!run.done()) {
///       for (const auto& [x, y] : loader) {
///         run.record(step(x, y));
///         if (run.done()) break;
///       }
///     }
class Run {
 public:
  /// Reads the program's own options and the common ones, and sets the device, threads and seed.
  Run(int argc, char** argv, CommandLine options) {
    int threads = spool::num_threads();
    std::string device;
    arguments =
        options.option("--steps", steps_, "unless 0, stop after this many batches in all")
            .option("--seed", seed_, "for all that is random")
            .option("--device", device, "cpu, gpu, cuda or opencl, or one by number, as cuda:1")
            .option("--threads", threads, "the result is the same for any count", 1)
            .option("--checkpoint", path_,
                    "resume from this file if it exists; save to it often, and on Ctrl-C")
            .option("--log", log_folder_, "a folder for TensorBoard's training curves")
            .option("--profile", trace_path_,
                    "print each op's cost, and write a trace for Perfetto here")
            .flag("--eager", eager_, "run each op as it is called, without compile()")
            .parse(argc, argv);
    spool::set_num_threads(threads);
    spool::manual_seed(seed_);
    device_.emplace(device.empty() ? spool::default_device() : ranks_.own_device(device));
    fmt::print("on {}{}\n", describe(spool::default_device()),
               ranks_.size() > 1 ? fmt::format(", on each of {} ranks", ranks_.size()) : "");
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// What --steps gave, if anything.
  std::optional<int64_t> steps() const {
    return steps_ > 0 ? std::optional<int64_t>(steps_) : std::nullopt;
  }

  /// spool::compile(step), or with --eager the step itself.
  auto compile(const auto& step) const {
    return [step, compiled = spool::compile(step), eager = eager_](const auto&... tensors) {
      return eager ? step(tensors...) : compiled(tensors...);
    };
  }

  /// Starts a run of some epochs, or of --steps if that is less, from the checkpoint if it exists.
  void resume(spool::nn::Module& model, spool::optim::Optimizer& optimizer,
              spool::nn::Batcher& loader, int epochs) {
    ranks_.share(model, loader);
    checkpoint.add("loader", loader);
    epochs_ = epochs;
    epoch_steps_ = loader.size();
    line_steps_ = epoch_steps_ * (1 + (epochs - 1) / most_epoch_lines);
    resume(model, optimizer, std::min(epochs * loader.size(), steps().value_or(INT64_MAX)));
  }

  /// The same for a run with no loader.
  void resume(spool::nn::Module& model, spool::optim::Optimizer& optimizer, int64_t last_step) {
    checkpoint.add("model", model).add("optimizer", optimizer);
    checkpoint.add("step", step_).add("seed", seed_);
    optimizer_ = &optimizer;
    last_step_ = last_step;
    if (!path_.empty() && std::filesystem::exists(path_)) load();
    if (done()) return;
    if (!log_folder_.empty() && ranks_.rank() == 0) curves_.emplace(log_folder_, step_ + 1);
    if (!path_.empty()) on_stop_signals([](int signal) { stop_signal = signal; });
    if (!trace_path_.empty() && ranks_.rank() == 0) {
      profiler_.emplace();
      profiler_->save_trace(trace_path_);  // so that a bad path shows now
    }
    start_line();
  }

  /// The count of steps taken, with those before the checkpoint.
  int64_t step() const { return step_; }
  int64_t last_step() const { return last_step_; }
  bool done() const { return step_ >= last_step_; }

  /// Comes last in each step. It shows and logs the loss, and saves when that is due. After Ctrl-C
  /// it saves and ends the program.
  void record(const spool::Tensor& loss) {
    ++step_;
    const double batch_loss = ranks_.batch_loss(loss);
    progress_->step(batch_loss);
    if (curves_) {
      curves_->scalar("loss", batch_loss, step_);
      curves_->scalar("learning_rate", optimizer_->scheduled_lr(), step_);
    }
    const int signal = path_.empty() ? 0 : ranks_.agree(stop_signal);
    const bool ending = done() || signal != 0;
    if (!path_.empty() && (ending || ranks_.agree(Clock::now() >= next_save_) != 0)) save();
    if (ending || step_ % line_steps_ == 0) {
      progress_->finish(signal != 0 ? "interrupted" : "");
      start_line();
    }
    if (ending && profiler_) {
      profiler_->stop();
      fmt::print("{}\n", *profiler_);
      profiler_->save_trace(trace_path_);
    }
    if (signal != 0) {
      fmt::print("saved step {} to {:?}; the same command goes on from there\n", step_, path_);
      std::exit(128 + signal);
    }
    if (done() && !path_.empty()) on_stop_signals(SIG_DFL);
  }

  std::vector<std::string> arguments;  ///< those that are no options
  spool::nn::Checkpoint checkpoint;    ///< takes further parts before resume()

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int most_epoch_lines = 20;
  static inline std::atomic<int> stop_signal = 0;

  static void on_stop_signals(void (*handler)(int)) {
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handler);
  }

  void load() {
    const uint64_t asked = seed_;
    ranks_.load(checkpoint, path_);
    // The seed may have made the data, or chosen what is held out.
    if (seed_ != asked)
      throw spool::ValueError("{:?} is of a run with --seed {}, not {}", path_, seed_, asked);
    if (step_ < 0) throw spool::FileError("{:?} has a count of {} steps", path_, step_);
    fmt::print("resumed from {:?} at step {} of {}\n", path_, step_, last_step_);
  }

  // Once a second, or less often where saving would take over a fiftieth of the time.
  void save() {
    const Clock::time_point start = Clock::now();
    ranks_.save(checkpoint, path_);
    next_save_ =
        start + std::max<Clock::duration>(std::chrono::seconds(1), 50 * (Clock::now() - start));
  }

  void start_line() {
    const int64_t end = std::min((step_ / line_steps_ + 1) * line_steps_, last_step_);
    // Open MPI gives a rank a terminal even where its own output is a pipe.
    progress_.emplace(label(end), end - step_, ranks_.size() == 1);
  }

  std::string label(int64_t end) const {
    if (epochs_ == 0) return fmt::format("step {}/{}", end, last_step_);
    const int64_t first = step_ / epoch_steps_ + 1;
    const int64_t last = (end - 1) / epoch_steps_ + 1;
    return first < last ? fmt::format("epochs {}-{}/{}", first, last, epochs_)
                        : fmt::format("epoch {}/{}", last, epochs_);
  }

  Ranks ranks_;
  std::optional<spool::UseDevice> device_;
  int steps_ = 0;
  bool eager_ = false;
  uint64_t seed_ = 0;
  std::string path_, log_folder_, trace_path_;

  int64_t step_ = 0, last_step_ = 0;
  int64_t epochs_ = 0, epoch_steps_ = 0, line_steps_ = 500;
  const spool::optim::Optimizer* optimizer_ = nullptr;
  std::optional<Progress> progress_;
  std::optional<spool::EventWriter> curves_;
  std::optional<spool::Profiler> profiler_;
  Clock::time_point next_save_;  ///< at first past, so that a bad path shows after one step
};

}  // namespace example
