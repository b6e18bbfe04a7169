#define CATCH_CONFIG_EXTERNAL_INTERFACES  // for the listener, in version 2
#include "support/testing.h"

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
using Listener = Catch::TestEventListenerBase;
#endif

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

namespace {

// So that no test depends on which ran before it.
struct Reseeder final : Listener {
  using Listener::Listener;
  void testCaseStarting(const Catch::TestCaseInfo& /*test*/) override {
    manual_seed(1);
  }  // NOLINT(readability-identifier-naming)
};

}  // namespace

CATCH_REGISTER_LISTENER(Reseeder)

namespace testing {

namespace {

template <class T>
bool all_match(const Tensor& actual, const Tensor& expected, const auto& matches) {
  if (!actual.defined() || actual.shape() != expected.shape() ||
      actual.dtype() != expected.dtype()) {
    UNSCOPED_INFO("got " << actual << "\nexpected " << expected.dtype() << " " << expected.shape());
    return false;
  }
  const auto have = actual.to_vector<T>();
  const auto want = expected.to_vector<T>();
  for (size_t i = 0; i < want.size(); ++i) {
    if (matches(have[i], want[i]) || (std::isnan(have[i]) && std::isnan(want[i]))) continue;
    UNSCOPED_INFO(fmt::format("element {} is {}, not {}, in\n{}", i, have[i], want[i], actual));
    return false;
  }
  return true;
}

}  // namespace

bool near(const Tensor& actual, const Tensor& expected, double tolerance) {
  double scale = 0;
  for (const double value : expected.to_vector<double>())
    scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  return all_match<double>(actual, expected, [&](double have, double want) {
    return have == want || std::abs(have - want) <= tolerance * scale;
  });
}

bool same(const Tensor& actual, const Tensor& expected) {
  if (!is_floating(expected.dtype())) return all_match<int64_t>(actual, expected, std::equal_to());
  return all_match<double>(actual, expected, [](double have, double want) {
    return have == want && std::signbit(have) == std::signbit(want);
  });
}

Tensor relaid(const Tensor& x, Layout layout) {
  Tensor result = contiguous(clone(x.detach()));
  if (layout == Layout::strided) {
    result = select(stack({full_like(result, 77), result}, -1), -1, 1);
  } else if (layout == Layout::column_major) {
    std::vector<int> reversed(x.rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    result = permute(contiguous(permute(result, reversed)), reversed);
  }
  return with_lod(result, x.lod()).detach().set_requires_grad(x.requires_grad());
}

void on_every_instruction_set(FunctionRef<void()> body) {
  struct Restore {
    std::string best = instruction_set();
    ~Restore() { set_instruction_set(best); }  // NOLINT(bugprone-exception-escape)
  } const restore;
  for (const std::string& name : instruction_sets()) {
    INFO("on " << name);
    set_instruction_set(name);
    body();
  }
}

bool same_on_any_threads(FunctionRef<std::vector<Tensor>()> compute) {
  const int usual = num_threads();
  std::vector<std::vector<Tensor>> runs;
  for (const int threads : {1, 2, 3}) {
    set_num_threads(threads);
    manual_seed(7);
    runs.push_back(compute());
  }
  set_num_threads(usual);
  return !runs[0].empty() && std::ranges::equal(runs[0], runs[1], same) &&
         std::ranges::equal(runs[0], runs[2], same);
}

int64_t live_bytes() {
  release_cached_memory();
  return memory_use().in_use;
}

std::string warnings_of(FunctionRef<void()> call) {
  const TemporaryFolder folder;
  {
    struct Restore {
      int usual = dup(STDERR_FILENO);
      ~Restore() { dup2(usual, STDERR_FILENO), close(usual); }
    } const restore;
    const int file = creat(folder.path("errors").c_str(), 0600);
    dup2(file, STDERR_FILENO);
    close(file);
    call();
  }
  return read_file(folder.path("errors"));
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "spool-test-XXXXXX";
  if (!mkdtemp(pattern.data())) throw FileError("cannot make {}", pattern);
  folder_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string TemporaryFolder::write(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace testing
