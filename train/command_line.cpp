#include <spool/train/command_line.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace spool {

CommandLine& CommandLine::add(Option option, const std::string& preset) {
  if (!option.name.starts_with("--") || option.name == "--help" ||
      std::ranges::count(options_, option.name, &Option::name) > 0) {
    throw ValueError("CommandLine: {:?} does not start with \"--\", or is an option already",
                     option.name);
  }
  if (!preset.empty()) option.help += fmt::format(" (default: {})", preset);
  options_.push_back(std::move(option));
  return *this;
}

CommandLine& CommandLine::option(const std::string& name, std::string& value,
                                 const std::string& help) {
  return add({name, "TEXT", help, [&value](std::string_view text) { value = text; }}, value);
}

CommandLine& CommandLine::flag(const std::string& name, bool& is_given, const std::string& help) {
  return add({name, "", help, [&is_given](std::string_view /*none*/) { is_given = true; }}, "");
}

std::vector<std::string> CommandLine::parse(int argc, char** argv) const {
  std::vector<std::string> others;
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--help" || argument == "-h") show_help(argv[0]);
    if (!argument.starts_with("--") && !usage_.empty()) {
      others.emplace_back(argument);
      continue;
    }
    const std::string_view name = argument.substr(0, argument.find('='));
    const auto found = std::ranges::find(options_, name, &Option::name);
    if (found == options_.end())
      throw ValueError("there is no option {:?}; --help lists them", name);
    if (found->value_form.empty()) {
      if (name != argument) throw ValueError("{} takes no value", name);
      found->read("");
      continue;
    }
    if (name == argument && i + 1 == argc) throw ValueError("{} needs a value", name);
    found->read(name == argument ? argv[++i] : argument.substr(name.size() + 1));
  }
  return others;
}

void CommandLine::show_help(std::string_view program) const {
  fmt::print("usage: {} [OPTION]...{}{}\n\n{}\n\n", program.substr(program.rfind('/') + 1),
             usage_.empty() ? "" : " ", usage_, summary_);
  for (const Option& option : options_)
    fmt::print("  {:<19} {}\n", option.name + ' ' + option.value_form, option.help);
  fmt::print("  {:<19} {}\n", "--help", "show this text");
  std::exit(EXIT_SUCCESS);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    // fmt would escape these four too, but they are harmless.
    const size_t end = std::min(text.find_first_of("\n\t\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

int report_error(const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.what());
  return EXIT_FAILURE;
}

}  // namespace spool
