#pragma once

#include <spool/core/base/error.h>

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

/// Has `load` read the bytes as a file. It may return, or throw a FileError that names the file.
int fuzz_reader(const uint8_t* bytes, size_t size, const auto& load) {
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  try {
    load(path);
  } catch (const spool::FileError& error) {
    if (std::string(error.what()).find(path) == std::string::npos) throw;
  }
  return 0;
}
