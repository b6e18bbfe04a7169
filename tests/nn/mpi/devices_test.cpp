#include "support/devices.h"

#include "nn/mpi/ranks.h"

TEST_CASE("a group's results come back to the device of what was given") {
  const mpi::Group group;
  CHECK(group.own_device("cpu").is_cpu());
  const UseDevice there(tested_device());
  const Tensor x = full({2}, group.rank() + 1);
  for (const Tensor& result : {group.all_reduce(x, mpi::Reduce::min), group.all_gather(x)[0],
                               group.broadcast(group.rank() == 0 ? x : Tensor())}) {
    CHECK(result.device() == x.device());
    CHECK(same(result, ones({2})));
  }
}

TEST_CASE("ranks that each have a device train as they do on the CPU") {
  const mpi::Group group;
  check_against_cpu(tested_device(), [&] {
    nn::Sequential net(nn::Linear(3, 4, {.bias = false}), nn::BatchNorm1d(4), nn::Linear(4, 2));
    nn::DataLoader loader({rand({48, 3}), randint(0, 2, {48})},
                          {.batch_size = 24, .shuffle = true});
    const mpi::DataParallel parallel(group, net, loader);
    optim::SGD sgd(net.parameters(), {.lr = 0.1});
    for (const auto& [x, labels] : loader) {
      cross_entropy(net(x), labels).backward();  // the second adds to the first's gradients
      sgd.step();
    }
    return std::vector{net.parameters().front(), net.state_dict().at("1.running_var")};
  });
}
