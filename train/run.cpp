#include <spool/core/parallel.h>
#include <spool/debug/profiler.h>
#include <spool/io/events.h>
#include <spool/train/detail/progress.h>
#include <spool/train/detail/ranks.h>
#include <spool/train/detail/saver.h>
#include <spool/train/run.h>

#include <cmath>
#include <filesystem>

namespace spool {

class Run::State {
 public:
  State(int argc, char** argv, CommandLine& options) {
    int threads = num_threads();
    std::string device;
    arguments =
        options.option("--steps", asked_steps, "unless 0, stop after this many batches in all")
            .option("--seed", seed_, "for all that is random")
            .option("--device", device, "cpu, gpu, cuda or opencl, or one by number, as cuda:1")
            .option("--threads", threads, "the result is the same for any count", 1)
            .option("--checkpoint", path_,
                    "resume from this file if it exists; save to it often, and on Ctrl-C")
            .option("--log", log_folder_, "a folder for TensorBoard's training curves")
            .option("--profile", trace_path_,
                    "print each op's cost, and write a trace for Perfetto here")
            .flag("--eager", is_eager, "run each op as it is called, without compile()")
            .parse(argc, argv);
    set_num_threads(threads);
    manual_seed(seed_);
    device_.emplace(device.empty() ? default_device() : ranks_->own_device(device));
    fmt::print("on {}{}\n", describe(default_device()),
               ranks_->size() > 1 ? fmt::format(", on each of {} ranks", ranks_->size()) : "");
  }

  void resume(nn::Module& model, optim::Optimizer& optimizer, nn::Batcher* loader, int64_t epochs,
              int64_t end) {
    if (optimizer_) throw ValueError("Run: resume() has been called already");
    ranks_->share(model, loader);
    if (loader) {
      constexpr int most_lines = 20;
      checkpoint.add("loader", *loader);
      epochs_ = epochs;
      epoch_steps_ = loader->size();
      line_steps_ = epoch_steps_ * (1 + (epochs - 1) / most_lines);
    }
    checkpoint.add("model", model).add("optimizer", optimizer).add("step", step).add("seed", seed_);
    optimizer_ = &optimizer;
    last_step = end;
    if (!path_.empty() && std::filesystem::exists(path_)) load();
    if (step >= last_step) return;
    if (!log_folder_.empty() && ranks_->rank() == 0)
      curves_.emplace(
          log_folder_, step + 1,
          path_.empty()
              ? ""
              : std::filesystem::weakly_canonical(std::filesystem::absolute(path_)).string());
    if (!path_.empty()) saver_.emplace(checkpoint, path_, *ranks_);
    if (!trace_path_.empty() && ranks_->rank() == 0) {
      profiler_.emplace();
      profiler_->save_trace(trace_path_);  // so that a bad path shows now
    }
    start_line();
  }

  void record(const Tensor& loss) {
    if (!progress_ || step >= last_step)
      throw ValueError("Run: record() comes after resume(), and only while done() is false");
    const double batch_loss = ranks_->batch_loss(loss);
    if (std::isnan(batch_loss)) {
      progress_->finish("diverged");
      throw ValueError("Run: training has diverged: the loss of step {} is NaN.{}", step + 1,
                       saver_ ? fmt::format(" {:?} stays as it was.", path_) : "");
    }
    const bool is_last = ++step == last_step;
    progress_->step(batch_loss);
    if (curves_) {
      plot("loss", batch_loss);
      plot("learning_rate", optimizer_->scheduled_lr());
    }
    const int signal = saver_ ? saver_->note_step(step, is_last) : 0;
    const bool ending = is_last || signal != 0;
    if (ending || step % line_steps_ == 0) {
      progress_->finish(signal != 0 ? "interrupted" : "");
      start_line();
    }
    if (ending && profiler_) {
      profiler_->stop();
      fmt::print("{}\n", *profiler_);
      profiler_->save_trace(trace_path_);
    }
    if (signal != 0) {
      fmt::print("saved step {} to {:?}; the same command goes on from there\n", step, path_);
      std::exit(128 + signal);
    }
    if (is_last) saver_.reset();
  }

  void plot(const std::string& name, double value) {
    if (curves_) curves_->scalar(name, value, step);
  }

  std::vector<std::string> arguments;
  nn::Checkpoint checkpoint;
  int asked_steps = 0;
  bool is_eager = false;
  int64_t step = 0, last_step = 0;

 private:
  void load() {
    const uint64_t asked = seed_;
    ranks_->load(checkpoint, path_);
    // The seed may have made the data, or chosen what is held out.
    if (seed_ != asked)
      throw ValueError("{:?} is of a run with --seed {}, not {}", path_, seed_, asked);
    if (step < 0) throw FileError("{:?} has a count of {} steps", path_, step);
    fmt::print("resumed from {:?} at step {} of {}\n", path_, step, last_step);
  }

  void start_line() {
    const int64_t end = std::min((step / line_steps_ + 1) * line_steps_, last_step);
    // Open MPI gives a rank a terminal even where its own output is a pipe.
    progress_.emplace(label(end), end - step, ranks_->size() == 1);
  }

  std::string label(int64_t end) const {
    if (epochs_ == 0) return fmt::format("step {}/{}", end, last_step);
    const int64_t first = step / epoch_steps_ + 1;
    const int64_t last = (end - 1) / epoch_steps_ + 1;
    return first < last ? fmt::format("epochs {}-{}/{}", first, last, epochs_)
                        : fmt::format("epoch {}/{}", last, epochs_);
  }

  std::unique_ptr<detail::Ranks> ranks_ =
      detail::Ranks::make ? detail::Ranks::make() : std::make_unique<detail::Ranks>();
  std::optional<UseDevice> device_;
  uint64_t seed_ = 0;
  std::string path_, log_folder_, trace_path_;

  int64_t epochs_ = 0, epoch_steps_ = 0, line_steps_ = 500;
  const optim::Optimizer* optimizer_ = nullptr;
  std::optional<detail::ProgressBar> progress_;
  std::optional<EventWriter> curves_;
  std::optional<Profiler> profiler_;
  std::optional<detail::Saver> saver_;
};

Run::Run(int argc, char** argv, CommandLine options)
    : state_(std::make_unique<State>(argc, argv, options)) {}
Run::~Run() = default;

const std::vector<std::string>& Run::arguments() const { return state_->arguments; }
nn::Checkpoint& Run::checkpoint() { return state_->checkpoint; }
bool Run::is_eager() const { return state_->is_eager; }
int64_t Run::step() const { return state_->step; }
int64_t Run::last_step() const { return state_->last_step; }
void Run::record(const Tensor& loss) { state_->record(loss); }
void Run::plot(const std::string& name, double value) { state_->plot(name, value); }

std::optional<int64_t> Run::steps() const {
  return state_->asked_steps > 0 ? std::optional<int64_t>(state_->asked_steps) : std::nullopt;
}

void Run::resume(nn::Module& model, optim::Optimizer& optimizer, nn::Batcher& loader, int epochs,
                 int64_t usual_steps) {
  state_->resume(model, optimizer, &loader, epochs,
                 std::min(epochs * loader.size(), steps().value_or(usual_steps)));
}

void Run::resume(nn::Module& model, optim::Optimizer& optimizer, int64_t last_step) {
  state_->resume(model, optimizer, nullptr, 0, last_step);
}

}  // namespace spool
