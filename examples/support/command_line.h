#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// Reads `--flag`, `--name VALUE` and `--name=VALUE` into variables, and answers --help.
class CommandLine {
 public:
  /// With a `usage` for them, such as "[WORD]...", other arguments are allowed too.
  explicit CommandLine(std::string summary, std::string usage = "")
      : summary_(std::move(summary)), usage_(std::move(usage)) {}

  CommandLine& option(const std::string& name, std::string& value, const std::string& help) {
    return add(name + " TEXT", help, value, [&value](std::string_view text) { value = text; });
  }

  /// An option without a value.
  CommandLine& flag(const std::string& name, bool& is_given, const std::string& help) {
    return add(name + " ", help, "", [&is_given](std::string_view /*none*/) { is_given = true; });
  }

  /// A number that is at least `least`.
  template <class Number>
  CommandLine& option(const std::string& name, Number& value, const std::string& help,
                      std::type_identity_t<Number> least = 0) {
    return add(
        name + " N", help, fmt::format("{}", value), [&value, name, least](std::string_view text) {
          const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
          if (error != std::errc() || end != text.end() || !(value >= least)) {
            throw std::invalid_argument(
                fmt::format("{} takes a {} of at least {}, not {:?}", name,
                            std::is_integral_v<Number> ? "whole number" : "number", least, text));
          }
        });
  }

  /// Returns the arguments that are no options. After --help it ends the program.
  std::vector<std::string> parse(int argc, char** argv) const {
    std::vector<std::string> others;
    for (int i = 1; i < argc; ++i) {
      const std::string_view argument = argv[i];
      if (argument == "--help" || argument == "-h") help(argv[0]);
      if (!argument.starts_with("--") && !usage_.empty()) {
        others.emplace_back(argument);
        continue;
      }
      const std::string_view name = argument.substr(0, argument.find('='));
      const auto found = std::ranges::find_if(options_, [&](const Option& option) {
        return option.form.starts_with(std::string(name) + ' ');
      });
      if (found == options_.end())
        throw std::invalid_argument(
            fmt::format("there is no option {:?}; --help lists them", name));
      if (found->form.ends_with(' ')) {
        if (name != argument) throw std::invalid_argument(fmt::format("{} takes no value", name));
        found->read("");
        continue;
      }
      if (name == argument && i + 1 == argc)
        throw std::invalid_argument(fmt::format("{} needs a value", name));
      found->read(name == argument ? argv[++i] : argument.substr(name.size() + 1));
    }
    return others;
  }

 private:
  struct Option {
    std::string form;
    std::string help;
    std::function<void(std::string_view)> read;
  };

  CommandLine& add(std::string form, const std::string& help, const std::string& preset,
                   std::function<void(std::string_view)> read) {
    options_.push_back({std::move(form),
                        preset.empty() ? help : fmt::format("{} (default: {})", help, preset),
                        std::move(read)});
    return *this;
  }

  [[noreturn]] void help(std::string_view program) const {
    fmt::print("usage: {} [OPTION]...{}{}\n\n{}\n\n", program.substr(program.rfind('/') + 1),
               usage_.empty() ? "" : " ", usage_, summary_);
    for (const Option& option : options_) fmt::print("  {:<20}{}\n", option.form, option.help);
    fmt::print("  {:<20}{}\n", "--help", "show this text");
    std::exit(EXIT_SUCCESS);
  }

  std::string summary_;
  std::string usage_;
  std::vector<Option> options_;
};

/// For main's catch block: prints the message, and returns the exit status.
inline int report(const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.what());
  return EXIT_FAILURE;
}

}  // namespace example
