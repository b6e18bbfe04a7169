#pragma once

#include <spool/core/base/error.h>
#include <spool/core/system/from_chars.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace spool {

/// Reads `--flag`, `--name VALUE` and `--name=VALUE` into variables, and answers --help. What a
/// variable holds beforehand is its default.
class CommandLine {
 public:
  /// With a `usage` for them, such as "[WORD]...", other arguments are allowed too.
  explicit CommandLine(std::string summary, std::string usage = "")
      : summary_(std::move(summary)), usage_(std::move(usage)) {}

  /// A name starts with "--", and is used once.
  CommandLine& option(const std::string& name, std::string& value, const std::string& help);

  /// A number that is at least `least`.
  template <class Number>
  CommandLine& option(const std::string& name, Number& value, const std::string& help,
                      std::type_identity_t<Number> least = 0) {
    return add(
        {name, "N", help,
         [&value, name, least](std::string_view text) {
           const auto [end, error] =
               detail::from_chars(text.data(), text.data() + text.size(), value);
           if (error != std::errc() || end != text.data() + text.size() || !(value >= least)) {
             throw ValueError("{} takes a {} of at least {}, not {:?}", name,
                              std::is_integral_v<Number> ? "whole number" : "number", least, text);
           }
         }},
        fmt::format("{}", value));
  }

  /// An option without a value.
  CommandLine& flag(const std::string& name, bool& is_given, const std::string& help);

  /// Returns the arguments that are no options. After --help it ends the program. It refuses an
  /// unknown option and a bad value with a ValueError.
  std::vector<std::string> parse(int argc, char** argv) const;

 private:
  struct Option {
    std::string name, value_form, help;
    std::function<void(std::string_view)> read;
  };

  CommandLine& add(Option option, const std::string& preset);
  [[noreturn]] void show_help(std::string_view program) const;

  std::string summary_;
  std::string usage_;
  std::vector<Option> options_;
};

/// The text with escapes, such as \x1b, for control characters and for bytes that are not UTF-8.
/// So a model's output cannot steer a terminal.
std::string printable(std::string_view text);

/// For main's catch block: prints the message, and returns the exit status.
int report_error(const std::exception& error);

}  // namespace spool
