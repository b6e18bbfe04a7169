// Operators such as `a * b` cannot take a std::source_location, so the line is read from the stack
// and the program's own debug information.
#include <spool/core/system/detail/call_site.h>

#if SPOOL_WITH_LIBDW

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

namespace spool::detail {
namespace {

struct Place {
  std::string_view file;
  Dwarf_Word line;
};

// Mangled names in namespace spool or std, or local to a function there.
bool is_in(std::string_view symbol, std::string_view space) {
  return symbol.starts_with("_Z") &&
         symbol.substr(std::min(symbol.find_first_not_of("_ZNKRO"), symbol.size()))
             .starts_with(space);
}

bool is_library_header(std::string_view file) {
  return std::ranges::any_of(std::array{"include/spool/", "/c++/"}, [&](const char* part) {
    return file.find(part) != std::string_view::npos;
  });
}

// Adds the places from which the code at `address` was inlined, the outermost first.
bool add_inlined_calls(Dwarf_Die& parent, Dwarf_Addr address, Dwarf_Files* files,
                       std::vector<Place>& places) {
  Dwarf_Die die;
  for (int status = dwarf_child(&parent, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
    const bool contains = dwarf_haspc(&die, address) == 1;
    if (contains && dwarf_tag(&die) == DW_TAG_inlined_subroutine) {
      Dwarf_Attribute attribute;
      Dwarf_Word file = 0;
      Dwarf_Word line = 0;
      dwarf_formudata(dwarf_attr(&die, DW_AT_call_file, &attribute), &file);
      dwarf_formudata(dwarf_attr(&die, DW_AT_call_line, &attribute), &line);
      if (const char* name = dwarf_filesrc(files, file, nullptr, nullptr))
        places.push_back({name, line});
    }
    // A function may be described inside a namespace, or a lambda inside another function.
    if (add_inlined_calls(die, address, files, places) || contains) return true;
  }
  return false;
}

std::vector<Place> places_of(Dwfl_Module* module, Dwarf_Addr address) {
  // Clang writes no index of addresses, so the units are asked one by one.
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = dwfl_module_nextcu(module, nullptr, &bias);
  while (unit && dwarf_haspc(unit, address - bias) != 1)
    unit = dwfl_module_nextcu(module, unit, &bias);
  Dwarf_Line* line = unit ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  Dwarf_Files* files = nullptr;
  if (!line || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};

  std::vector<Place> places;
  add_inlined_calls(*unit, address - bias, files, places);
  int number = 0;
  dwarf_lineno(line, &number);
  if (const char* name = dwarf_linesrc(line, nullptr, nullptr))
    places.push_back({name, static_cast<Dwarf_Word>(number)});
  return places;
}

class Symbolizer {
 public:
  /// Nothing for a frame of the libraries, and "" for a user's frame without debug information.
  const std::optional<std::string>& site_of(Dwarf_Addr address) {
    const auto [entry, is_new] = sites_.try_emplace(address);
    if (is_new) entry->second = look_up(address);
    return entry->second;
  }

 private:
  Dwfl_Module* module_of(Dwarf_Addr address) {
    if (Dwfl_Module* known = dwfl_addrmodule(session_.get(), address)) return known;
    dwfl_report_begin(session_.get());
    dwfl_linux_proc_report(session_.get(), getpid());
    dwfl_report_end(session_.get(), nullptr, nullptr);
    return dwfl_addrmodule(session_.get(), address);
  }

  std::optional<std::string> look_up(Dwarf_Addr address) {
    Dwfl_Module* module = module_of(address);
    const char* name = module ? dwfl_module_addrname(module, address) : nullptr;
    if (!name || is_in(name, "5spool") ||
        std::string_view(name).find("backtrace") != std::string_view::npos)
      return std::nullopt;

    // The user's code may be inlined into a function of the standard library's, and the reverse.
    const std::vector<Place> places = places_of(module, address);
    for (size_t i = places.size(); i-- > 0;) {
      const auto [file, line] = places[i];
      if (!is_library_header(file))
        return fmt::format("{}:{}", file.substr(file.rfind('/') + 1), line);
    }
    if (!places.empty() || is_in(name, "St")) return std::nullopt;
    return "";
  }

  // Only the program's own files are read: the usual search for separate ones may go to a server.
  static constexpr Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf, [](auto...) { return -1; },
                                               nullptr, nullptr};

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{dwfl_begin(&callbacks), dwfl_end};
  std::unordered_map<Dwarf_Addr, std::optional<std::string>> sites_;
};

std::string first_site_among(std::span<const void* const> return_addresses) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static Symbolizer& symbolizer = *new Symbolizer;  // it outlives the program's own static objects
  for (const void* address : return_addresses) {
    // One byte back is still inside the call.
    if (const auto& site = symbolizer.site_of(reinterpret_cast<Dwarf_Addr>(address) - 1))
      return *site;
  }
  return "";
}

}  // namespace

CallStack call_stack() {
  CallStack stack(96);
  stack.resize(backtrace(stack.data(), static_cast<int>(stack.size())));
  return stack;
}

std::string find_call_site(const CallStack& stack) {
  return first_site_among({stack.data(), stack.size()});
}

std::string site_of_call(const void* return_address) {
  return first_site_among({&return_address, 1});
}

std::string at_site(const std::string& where) {
  return where.empty() ? " (compile with -g to see its line)" : " at " + where;
}

}  // namespace spool::detail

#else

namespace spool::detail {

CallStack call_stack() { return {}; }
std::string find_call_site(const CallStack& /*stack*/) { return ""; }
std::string site_of_call(const void* /*return_address*/) { return ""; }
std::string at_site(const std::string& /*where*/) {
  return " (build spool with libdw to see its line)";
}

}  // namespace spool::detail

#endif
