#include <spool/core/system/detail/cores.h>
#include <spool/core/system/detail/thread_pool.h>

#include <algorithm>
#include <chrono>
#include <system_error>

namespace spool::detail {
namespace {

void rest_briefly() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// The next op is mostly near, and waking a thread takes as long as a small one. So it spins first,
// but gives way to anything else that wants the core.
void wait_while(const std::atomic<int>& word, int value) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point bedtime = Clock::now() + std::chrono::microseconds(500);
  do {
    for (int i = 0; i < 128; ++i) {
      if (word.load(std::memory_order_acquire) != value) return;
      rest_briefly();
    }
    std::this_thread::yield();
  } while (Clock::now() < bedtime);
  word.wait(value);
}

void ring(std::atomic<int>& invitations) {
  ++invitations;
  invitations.notify_one();
}

}  // namespace

ThreadPool::~ThreadPool() {
  closing_ = true;
  for (Member& member : members_) {
    ring(member.invitations);
    if (member.thread.joinable()) member.thread.join();
  }
}

// Where the system gives no more threads, a member stays without one, and its share is taken.
void ThreadPool::grow(size_t size) {
  while (members_.size() < size) {
    const size_t place = members_.size();
    Member& member = members_.emplace_back();
    try {
      member.thread = std::thread([this, &member, place] { serve(member, place); });
    } catch (const std::system_error&) {
      continue;
    }
  }
}

void ThreadPool::serve(Member& member, size_t place) {
  unbind_from_openmp_place();
  for (int seen = member.invitations; !closing_; seen = member.invitations) {
    if (int expected = invited; member.state.compare_exchange_strong(expected, working)) {
      work(place);
      member.state = idle;
      member.state.notify_one();
    }
    wait_while(member.invitations, seen);
  }
}

void ThreadPool::work(size_t place) {
  for (size_t i = 0; i < team_; ++i) {
    Member& share = members_[(place + i) % team_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t first = share.next.fetch_add(batch_, std::memory_order_relaxed);
      for (int64_t task = first; task < std::min(first + batch_, share.end); ++task) (*task_)(task);
    }
  }
}

void ThreadPool::run(int threads, int64_t count, FunctionRef<void(int64_t)> task) {
  const int64_t team = std::min<int64_t>(threads, count);
  grow(team);
  task_ = &task;
  team_ = team;
  batch_ = std::max<int64_t>(count / team / 16, 1);
  for (int64_t i = 0, start = 0; i < team; ++i) {
    members_[i].next.store(start, std::memory_order_relaxed);
    members_[i].end = start += count / team + (i < count % team ? 1 : 0);
  }
  for (size_t i = 1; i < team_; ++i) {
    members_[i].state.store(invited, std::memory_order_release);
    ring(members_[i].invitations);
  }
  work(0);
  for (size_t i = 1; i < team_; ++i) {
    if (int expected = invited; !members_[i].state.compare_exchange_strong(expected, idle))
      wait_while(members_[i].state, working);
  }
}

}  // namespace spool::detail
