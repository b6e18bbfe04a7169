// What scripts/check-hosts.sh trains. Rank 1 starts on the processor's lowest instruction set.
#include <spool/mpi.h>
#include <spool/train.h>

#include <thread>

using namespace spool;

int main(int argc, char** argv) try {
  const mpi::RunOnRanks on_ranks;
  Run run(argc, argv, CommandLine("Fits a small network, slowly."));
  const mpi::Group group;
  if (group.rank() == 1) set_instruction_set(instruction_sets().back());
  nn::Sequential net(nn::Linear(8, 64), nn::Tanh(), nn::Linear(64, 1));
  optim::Adam adam(net.parameters(), {.weight_decay = 0.01});
  for (run.resume(net, adam, 600); !run.done();) {
    const Tensor x = randn({16, 8});
    adam.zero_grad();
    const Tensor loss = mse_loss(net(x), sum(sin(x), 1, true));
    loss.backward();
    adam.step();
    run.record(loss);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const Tensor weight = net.parameters()[0].detach();
  const Tensor drift =
      group.all_reduce(max(abs(weight - group.broadcast(weight))), mpi::Reduce::max);
  fmt::print("drift {}, sum {:a}\n", drift.item<double>(), sum(weight).item<double>());
} catch (const std::exception& error) {
  return report_error(error);
}
