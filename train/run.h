#pragma once

#include <spool/nn/checkpoint.h>
#include <spool/nn/module.h>
#include <spool/nn/optim/optimizer.h>
#include <spool/train/command_line.h>
#include <spool/transforms/compile.h>

#include <memory>
#include <optional>

namespace spool {

/// What every training script needs around its loop: common options, a progress bar, curves for
/// TensorBoard, and a checkpoint that is saved often and on Ctrl-C.
///
///     Run run(argc, argv, CommandLine("Trains my network."));
///     const auto step = run.compile([&](const Tensor& x, const Tensor& y) { ...; return loss; });
///     run.resume(net, adam, loader, epochs);
///     while (!run.done()) {
///       for (const auto& [x, y] : loader) {
///         run.record(step(x, y));
///         if (run.done()) break;
///       }
///     }
class Run : detail::Pinned {
 public:
  /// Reads the program's own options, and --steps, --seed, --device, --threads, --checkpoint,
  /// --log, --profile and --eager. It sets the threads and the seed, and while it lives the default
  /// device.
  Run(int argc, char** argv, CommandLine options);
  ~Run();

  /// The arguments that are no options.
  const std::vector<std::string>& arguments() const;
  /// What --steps gave, if anything.
  std::optional<int64_t> steps() const;
  /// Takes further parts before resume().
  nn::Checkpoint& checkpoint();

  /// spool::compile(function), or with --eager the function itself.
  auto compile(const auto& function) const {
    return
        [function, compiled = spool::compile(function), eager = is_eager()](auto&&... arguments) {
          return eager ? function(arguments...) : compiled(arguments...);
        };
  }

  /// Starts a run of some epochs, or of --steps if that is less, from the checkpoint if it exists.
  /// It is called once, and the parts must stay where they are.
  /// `usual_steps` stands in where --steps is not given.
  void resume(nn::Module& model, optim::Optimizer& optimizer, nn::Batcher& loader, int epochs,
              int64_t usual_steps = INT64_MAX);
  /// The same for a run with no loader.
  void resume(nn::Module& model, optim::Optimizer& optimizer, int64_t last_step);

  /// The count of steps taken, with those before the checkpoint.
  int64_t step() const;
  int64_t last_step() const;
  bool done() const { return step() >= last_step(); }

  /// Comes last in each step. It shows and logs the loss, and saves when that is due. With a
  /// checkpoint, after Ctrl-C or SIGTERM it saves and ends the program. It throws a ValueError for
  /// a loss of NaN, and then the checkpoint stays as it was.
  void record(const Tensor& loss);
  /// Adds a point at this step to a further curve, if there is a --log.
  void plot(const std::string& name, double value);

 private:
  bool is_eager() const;

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace spool
