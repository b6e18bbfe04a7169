// The machine's side of the benchmark: bare loops that show what its cores and its memory can do.
// It is built for this processor alone, and uses nothing of spool's.
#include <omp.h>

#include <cstdint>

#include "worker.h"

namespace {

#if defined(__AVX512F__)
constexpr int64_t vector_bytes = 64;
#elif defined(__AVX__)
constexpr int64_t vector_bytes = 32;
#else
constexpr int64_t vector_bytes = 16;
#endif

// Enough independent sums to hide the latency of every multiply-add unit.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int chains = 24;
#else
constexpr int chains = 12;
#endif

using Vector [[gnu::vector_size(vector_bytes)]] = float;

// The compiler can neither know these values nor drop what is written here.
thread_local volatile float opaque = 0.5;

void keep(Vector values) {
  float total = 0;
  for (size_t i = 0; i < vector_bytes / sizeof(float); ++i) total += values[i];
  opaque = total > 0 ? 0.5F : 0.25F;
}

void multiply_and_add(int64_t flops) {
  const Vector half = Vector{} + opaque;
  Vector sums[chains];
  for (Vector& sum : sums) sum = half + opaque;
  for (int64_t i = flops / (2 * sizeof sums / sizeof(float)); i > 0; --i) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * half + half;
  }
  Vector total = {};
#pragma GCC unroll 24
  for (const Vector& sum : sums) total += sum;
  keep(total);
}

struct alignas(256) Block {
  Vector vectors[256 / vector_bytes];
};

// Reads all of one buffer while it writes all of the other.
void stream(const Block* from, int64_t read, Block* to, int64_t written) {
  Block sums = {};
  for (int64_t i = 0, owed = 0; i < read; ++i) {
#pragma GCC unroll 16
    for (size_t j = 0; j < std::size(sums.vectors); ++j) sums.vectors[j] += from[i].vectors[j];
    for (owed += written; owed >= read; owed -= read, ++to) {
#pragma GCC unroll 16
      for (size_t j = 0; j < std::size(sums.vectors); ++j) to->vectors[j] = sums.vectors[j];
    }
  }
  Vector total = {};
#pragma GCC unroll 16
  for (const Vector& sum : sums.vectors) total += sum;
  keep(total);
}

}  // namespace

int main() {
  const int64_t threads = omp_get_max_threads();
  int64_t flops = 0, read = 0, written = 0;  // each thread's share; the last two count blocks
  std::vector<Block> from, to;

  // load FLOPS BYTES_READ BYTES_WRITTEN
  const auto load = [&](std::istream& words) {
    if (!(words >> flops >> read >> written))
      throw std::invalid_argument("load takes flops, bytes read and bytes written");
    flops /= threads;
    read /= threads * sizeof(Block);
    written /= threads * sizeof(Block);
    from = std::vector<Block>(threads * read);
    to = std::vector<Block>(threads * written);
    return std::string();
  };
  const auto run = [&] {
#pragma omp parallel for
    for (int64_t i = 0; i < threads; ++i) {
      multiply_and_add(flops);
      stream(from.data() + i * read, read, to.data() + i * written, written);
    }
  };
  bench::serve(std::to_string(8 * vector_bytes) + "-bit vectors", load, nullptr, run);
}
