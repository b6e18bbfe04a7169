#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>

namespace spool::detail {

/// A type's name as the source spells it, with its namespaces.
inline std::string qualified_name(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> readable(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free);
  return readable ? readable.get() : type.name();
}

/// The same without scopes and template arguments.
inline std::string short_name(const std::type_info& type) {
  std::string name;
  int depth = 0;
  for (const char letter : qualified_name(type)) {
    if (letter == '<') ++depth;
    if (depth == 0) name += letter;
    if (letter == '>') --depth;
  }
  return name.substr(name.rfind(':') + 1);
}

}  // namespace spool::detail
