// Threads and memory.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/testing.h"

TEST_CASE("parallel_for visits each index once, in chunks of the grain") {
  std::vector<std::atomic<int>> visits(1003);
  std::atomic<int> misaligned = 0;
  parallel_for(std::ssize(visits), 10, [&](int64_t begin, int64_t end) {
    misaligned += static_cast<int>(begin % 10);
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  CHECK(std::ranges::all_of(visits, [](int count) { return count == 1; }));
  CHECK(misaligned == 0);
}

TEST_CASE("parallel_for passes on the earliest chunk's exception") {
  const auto fail_from_three = [](int64_t begin, int64_t /*end*/) {
    if (begin >= 3) throw ValueError("chunk {}.", begin);
  };
  CHECK(refuses<ValueError>([&] { parallel_for(100, 1, fail_from_three); }, {"chunk 3."}));
  CHECK(refuses<ValueError>([] { set_num_threads(0); }, {"1 .. 1024"}));
  CHECK(refuses<ValueError>([] { set_instruction_set("MMX"); }, {"MMX", instruction_set()}));
}

TEST_CASE("the same seed gives the same bits on 1, 2 and 3 threads") {
  const auto train = [] {
    nn::Sequential net(nn::Linear(300, 260), nn::GELU(), nn::Linear(260, 10));
    optim::Adam adam(net.parameters());
    const Tensor x = randn({500, 300});
    for (int step = 0; step < 2; ++step) {
      adam.zero_grad();
      cross_entropy(net(x * rand({300})), randint(0, 10, {500})).backward();
      adam.step();
    }
    std::vector<Tensor> results = net.parameters();
    results.insert(results.end(),
                   {sum(x), sum(x, 0), sum(reshape(x, {-1, 3}), 0), softmax(x, 0), norm(x)});
    return results;
  };
  CHECK(same_on_any_threads(train));
}

TEST_CASE("threads build and unwind their own graphs over a shared leaf") {
  const Tensor shared = ones({50}).set_requires_grad();
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 200; ++i) sum(shared * shared).backward();
      });
    }
  }
  CHECK(same(shared.grad(), full({50}, 1600)));
}

TEST_CASE("a forked child can go on computing") {
  const int usual = num_threads();
  set_num_threads(2);
  const Tensor x = randn({400, 400});
  const auto expected = sum(matmul(x, x)).item<float>();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // a hang must fail the test, not stop the run
    _exit(sum(matmul(x, x)).item<float>() == expected ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  set_num_threads(usual);
  CHECK(status == 0);
}

TEST_CASE("memory stays flat over 10,000 training steps") {
  nn::Sequential net(nn::Linear(2, 8), nn::Tanh(), nn::Linear(8, 2));
  optim::Adam adam(net.parameters());
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      adam.zero_grad();
      cross_entropy(net(randn({4, 2})), randint(0, 2, {4})).backward();
      adam.step();
    }
    return live_bytes();
  };
  const int64_t early = train(10);
  CHECK(train(10'000) == early);
}

TEST_CASE("large buffers are reused, up to the cache's limit") {
  release_cached_memory();
  const auto address = [] {
    return reinterpret_cast<uintptr_t>(zeros({1 << 20}).data<float>().data());
  };
  const uintptr_t first = address();
  if constexpr (!SPOOL_SANITIZED) {
    CHECK(memory_use().cached >= 4 << 20);
    CHECK(address() == first);
  }
  set_memory_cache_limit(1 << 20);
  address();
  CHECK(memory_use().cached <= 1 << 20);
  set_memory_cache_limit(int64_t{512} << 20);
}

TEST_CASE("a thread gives its small blocks back when it ends, and a tensor may outlive it") {
  const int64_t before = live_bytes();
  Tensor result;
  std::thread([&] { result = ones({3}) + ones({3}); }).join();
  CHECK(same(result, full({3}, 2)));
  result = Tensor();
  CHECK(live_bytes() == before);
}
