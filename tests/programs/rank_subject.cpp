// Trains on several ranks, while the last one goes wrong in the way that the argument names.
#include <spool/mpi.h>

#include <mpi.h>

#include <csignal>
#include <thread>

using namespace spool;

namespace {

void train(std::string_view fault) {
  const mpi::Group group({.quiet = true, .patience = fault == "silent" ? 2 : 60});
  const bool last = group.rank() == group.size() - 1;
  nn::Sequential net(nn::Linear(4, last && fault == "model" ? 9 : 8), nn::Tanh());
  nn::Linear head(8, 1);
  const mpi::DataParallel parallel(group, net), of_head(group, head);

  for (int step = 0; step < 10; ++step) {
    const auto now = [&](std::string_view name) { return last && step == 5 && fault == name; };
    if (now("caught") || now("uncaught") || now("joined_caught") || now("others_busy"))
      throw std::runtime_error("bad sample");
    if (now("return")) return;
    if (now("kill")) std::raise(SIGKILL);
    if (now("silent") || (step == 5 && fault == "others_busy"))
      std::this_thread::sleep_for(std::chrono::hours(1));

    const Tensor hidden = net(randn({3, 4}));
    if (now("in_backward") || now("swallowed"))
      hidden.register_hook([](const Tensor&) { throw std::runtime_error("bad gradient"); });
    try {
      mean(head(tanh(hidden))).backward();
    } catch (const std::runtime_error&) {
      if (!now("swallowed")) throw;
    }
  }
  fmt::print("{} ranks trained\n", group.size());
}

int report(std::string_view fault) try {
  train(fault);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 3;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view fault = argv[1];
  if (fault == "uncaught") train(fault);
  if (!fault.starts_with("joined")) return report(fault);

  MPI_Init(&argc, &argv);
  const int status = report(fault);
  if (status == 0) MPI_Barrier(MPI_COMM_WORLD);  // MPI outlives the group
  MPI_Finalize();
  return status;
}
