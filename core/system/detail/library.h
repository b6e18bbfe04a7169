#pragma once

#include <spool/core/base/error.h>

#include <string>
#include <vector>

namespace spool::detail {

/// A shared library that is loaded at run time, and never unloaded.
class Library {
 public:
  /// The first of the files that loads. With none, it throws a DeviceError that ends in `remedy`.
  Library(const std::vector<std::string>& files, std::string_view remedy);
  /// Throws a DeviceError if it is not there.
  void* find(const char* symbol) const;
  /// Loads a file from the folder of the one that defines `symbol`, if it is there.
  void load_beside(const char* symbol, const std::string& file) const;

 private:
  void* handle_ = nullptr;
};

/// A function of such a library, with its type from the library's own header.
template <class Function>
struct Import {
  Import(const Library& library, const char* symbol)
      : call(reinterpret_cast<Function*>(library.find(symbol))), name(symbol) {}

  Function* call;
  const char* name;
};

}  // namespace spool::detail
