#pragma once

// What every test file includes: spool, Catch2 in either version, and a few helpers.

#include <spool/core/base/function_ref.h>
#include <spool/spool.h>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// Tests stand outside the namespace, as users' code does.
using namespace spool;  // NOLINT(google-global-names-in-headers)

namespace testing {

/// For a callable that is only called. A std::function takes ten times as long to compile.
using detail::FunctionRef;

/// Whether the shapes and dtypes are the same, and the values within `tolerance` times the largest
/// expected value, however small that is. A NaN matches a NaN. A mismatch is printed with the
/// failure.
bool near(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

/// Whether the shapes, the dtypes and the bits are the same, except that any NaN matches any other.
bool same(const Tensor& actual, const Tensor& expected);

/// Whether the call throws an E whose message has all the `parts`.
template <class E = Error>
bool refuses(FunctionRef<void()> call, const std::vector<std::string>& parts = {}) {
  try {
    call();
  } catch (const E& error) {
    const std::string message = error.what();
    UNSCOPED_INFO("the message was: " << message);
    return std::ranges::all_of(
        parts, [&](const std::string& part) { return message.find(part) != std::string::npos; });
  }
  UNSCOPED_INFO("nothing was thrown");
  return false;
}

/// A part of a message that names a line, which a build without libdw leaves out.
inline std::string site(const std::string& part) { return SPOOL_WITH_LIBDW ? part : ""; }

inline bool contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return true;
  UNSCOPED_INFO("no \"" << part << "\" in:\n" << text);
  return false;
}

/// A standard normal leaf that requires a gradient. Every test starts from the same seed.
inline Tensor variable(const Shape& shape, DType dtype = DType::f64) {
  return randn(shape, dtype).set_requires_grad();
}

inline Tensor integers(const NestedList& list) { return tensor(list, DType::i64); }

enum class Layout : uint8_t { dense, column_major, strided };

/// The same values, LoD and requires_grad, as a leaf that lies differently in memory.
Tensor relaid(const Tensor& x, Layout layout);

/// Calls `body` on each instruction set that the processor has, then goes back to the best.
void on_every_instruction_set(FunctionRef<void()> body);

/// Whether `compute` gives the same bits on 1, 2 and 3 threads, from the same seed.
bool same_on_any_threads(FunctionRef<std::vector<Tensor>()> compute);

/// The bytes that spool holds for live tensors and tapes, with the caches emptied.
int64_t live_bytes();

/// What the call writes to the standard error stream.
std::string warnings_of(FunctionRef<void()> call);

/// A new folder that is removed with all its files.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path(const std::string& name) const { return folder_ / name; }
  /// Writes a file, and returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path folder_;
};

std::string read_file(const std::string& path);

}  // namespace testing

using namespace testing;  // NOLINT(google-global-names-in-headers)
