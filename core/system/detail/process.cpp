#include <spool/core/system/detail/process.h>

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>

namespace spool::detail {

#if SPOOL_LINUX
namespace {

void advise_on_pages(size_t page, void* start, size_t bytes, int advice) {
  if (std::align(page, page, start, bytes)) madvise(start, bytes - bytes % page, advice);
}

void call_on_exit(void (*call)(int, void*)) { on_exit(call, nullptr); }

}  // namespace

bool is_main_thread() { return gettid() == getpid(); }

void ask_for_huge_pages(void* start, size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  if (bytes >= 2 * huge_page) advise_on_pages(huge_page, start, bytes, MADV_HUGEPAGE);
}

void ask_for_pages_now(void* start, size_t bytes) {
  advise_on_pages(4096, start, bytes, MADV_POPULATE_WRITE);
}
#else
namespace {

const pthread_t loading_thread = pthread_self();

void call_on_exit(void (*call)(int, void*)) {
  static const auto kept = call;
  std::atexit([] { kept(0, nullptr); });
}

}  // namespace

bool is_main_thread() { return pthread_equal(pthread_self(), loading_thread) != 0; }
void ask_for_huge_pages(void* /*start*/, size_t /*bytes*/) {}
void ask_for_pages_now(void* /*start*/, size_t /*bytes*/) {}
#endif

int64_t process_id() { return getpid(); }
int64_t parent_process_id() { return getppid(); }

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

void on_exit_of_process(void (*call)(int status)) {
  static const auto kept = call;
  static const pid_t owner = getpid();
  call_on_exit([](int status, void* /*argument*/) {
    if (getpid() == owner) kept(status & 0xff);
  });
}

void suggest_variable(const char* name, const char* value) { setenv(name, value, 0); }

bool has_memory_limit() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return true;
  }
  return false;
}

bool output_is_terminal() { return isatty(STDOUT_FILENO) != 0; }

int silence_output() {
  const int original = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  restore_output(open("/dev/null", O_WRONLY));
  return original;
}

void restore_output(int original) {
  std::cout.flush();
  std::fflush(stdout);
  dup2(original, STDOUT_FILENO);
  close(original);
}

}  // namespace spool::detail
