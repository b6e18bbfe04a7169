// Threads and memory.
#include <spool/core/system/detail/cores.h>

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <map>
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

TEST_CASE("work is shared with the workers, unless the calling thread has limited itself") {
  const int usual = num_threads();
  set_num_threads(2);
  // Each chunk waits for the other, so this ends only if they run at once.
  std::latch both(2);
  parallel_for(2, 1, [&](int64_t /*begin*/, int64_t /*end*/) { both.arrive_and_wait(); });
  {
    const ThreadLimit alone(1);
    CHECK(num_threads() == 1);
    std::atomic<int> elsewhere = 0;
    parallel_for(1000, 1,
                 [&, caller = std::this_thread::get_id()](int64_t /*begin*/, int64_t /*end*/) {
                   elsewhere += std::this_thread::get_id() != caller ? 1 : 0;
                 });
    CHECK(elsewhere == 0);
    CHECK(std::async(std::launch::async, num_threads).get() == 2);
  }
  CHECK(num_threads() == 2);
  CHECK(refuses<ValueError>([] { const ThreadLimit none(0); }, {"ThreadLimit"}));
  set_num_threads(usual);
}

TEST_CASE("threads share work out at once, also from inside a chunk, as the count changes") {
  const int usual = num_threads();
  std::atomic<int64_t> total = 0;
  const auto count_up = [&] {
    for (int round = 0; round < 300; ++round) {
      set_num_threads(1 + round % 4);
      parallel_for(7, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
        parallel_for(5, 2, [&](int64_t begin, int64_t end) { total += end - begin; });
      });
    }
  };
  std::thread other(count_up);
  count_up();
  other.join();
  set_num_threads(usual);
  CHECK(total == 2 * 300 * 35);
}

TEST_CASE("the CPU quota is the least on the way to the process's control group") {
  const auto quota = [](const std::map<std::string, std::string>& files) {
    const TemporaryFolder root;
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
      root.write(name, text);
    }
    return detail::cpu_quota(root.path(""));
  };
  const std::string groups = "proc/self/cgroup";
  CHECK(quota({}) == detail::no_cpu_quota);
  CHECK(quota({{groups, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}) ==
        detail::no_cpu_quota);
  CHECK(quota({{groups, "0::/host/path\n"}, {"sys/fs/cgroup/cpu.max", "150000 100000\n"}}) == 1.5);
  CHECK(quota({{groups, "0::/a/b\n"},
               {"sys/fs/cgroup/a/cpu.max", "200000 100000\n"},
               {"sys/fs/cgroup/a/b/cpu.max", "400000 100000\n"}}) == 2);
  CHECK(quota({{groups, "3:cpuset:/\n2:cpu,cpuacct:/a\n0::/\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
               {"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "50000\n"},
               {"sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n"}}) == 0.5);
}
