// The throughput of single-threaded ranks on train/gpt, against one rank's in the same run:
//   scripts/mpirun.sh 2 build/release/bench/spool_bench_ranks
#include <spool/mpi.h>

#include <map>

#include "models.h"
#include "stopwatch.h"

using namespace spool;

namespace {

struct Trainer {
  explicit Trainer(int64_t batch) : task(bench::gpt_task({.batch = batch})) {}

  void step() {
    adam.zero_grad();
    cross_entropy((*task.net)(task.x), task.labels).backward();
    adam.step();
  }

  bench::Task task;
  optim::Adam adam{task.net->parameters()};
};

// The median of a few calls, in milliseconds. All ranks make as many.
double milliseconds(const mpi::Group& group, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(5);
  group.barrier();
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    call();
    time = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }
  return bench::median(times);
}

}  // namespace

int main() {
  const mpi::Group group({.quiet = true});
  set_num_threads(1);
  const int ranks = group.size();
  const int64_t batch = bench::GptSizes().batch;
  Trainer alone(batch);
  Trainer whole(batch);
  Trainer part((batch + ranks - 1 - group.rank()) / ranks);
  const mpi::DataParallel on_whole(group, *whole.task.net);
  mpi::DataParallel on_part(group, *part.task.net);
  on_part.weigh(part.task.x.size(0));
  const Tensor gradients = ones({alone.task.net->parameter_count()});

  const auto first_alone = [&] {
    if (group.rank() == 0) alone.step();
  };
  const auto all_alone = [&] {
    alone.step();
    group.barrier();
  };
  std::map<std::string, std::vector<double>> rounds;
  for (int round = 0; round < 11; ++round) {
    const double one = milliseconds(group, first_alone);
    rounds["compute"].push_back(one);
    rounds["whole"].push_back(ranks * one / milliseconds(group, [&] { whole.step(); }));
    rounds["part"].push_back(one / milliseconds(group, [&] { part.step(); }));
    rounds["limit"].push_back(ranks * one / milliseconds(group, all_alone));
    rounds["sum"].push_back(milliseconds(group, [&] { (void)group.all_reduce(gradients); }));
  }

  const auto median = [&](const char* name) { return bench::median(rounds[name]); };
  fmt::print("train/gpt on {} ranks: {}\n", ranks, describe_backend());
  fmt::print("one rank's step: {:.1f} ms, {:.2f} GFLOP\n", median("compute"),
             alone.task.flops / 1e9);
  fmt::print("its gradients: {:.2f} MB, summed over the ranks in {:.1f} ms\n",
             gradients.numel() * size_of(gradients.dtype()) / 1e6, median("sum"));
  fmt::print("throughput, as a multiple of one rank's:\n");
  fmt::print("  {:.2f}  a batch of {} on each rank\n", median("whole"), batch);
  fmt::print("  {:.2f}  a batch of {} in all\n", median("part"), batch);
  fmt::print("  {:.2f}  a batch of {} on each rank, with nothing sent: the machine's limit\n",
             median("limit"), batch);
}
