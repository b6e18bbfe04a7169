// The commands that compare.py gives to a side of the benchmark. Each is a line on stdin, and is
// answered by a line on stdout.
#pragma once

#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "stopwatch.h"

namespace bench {

/// The results of a `train` row hold the losses of this many steps.
inline constexpr size_t checked_steps = 4;

/// Prints the side's description, and then obeys until the input ends:
///
///     load WORDS...    sets a row up, in place of the last one
///     results "PATH"   writes a fresh row's results as safetensors
///     time SECONDS     answers with the median microseconds of an iteration
///     run COUNT        runs so many iterations
inline void serve(const std::string& description,
                  const std::function<std::string(std::istream&)>& load,
                  const std::function<void(const std::string&)>& save_results,
                  const std::function<void()>& run) {
  std::cout << description << '\n';  // reading std::cin flushes it
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    std::istringstream words(line);
    std::string command, argument;
    words >> command;
    if (command == "load") {
      std::cout << load(words);
    } else if (command == "results" && words >> std::quoted(argument)) {
      save_results(argument);
    } else if (command == "time" && words >> argument) {
      std::cout << median(time_calls(run, std::stod(argument)));
    } else if (command == "run" && words >> argument) {
      for (int i = std::stoi(argument); i > 0; --i) run();
    } else {
      throw std::invalid_argument("there is no command '" + line + "'");
    }
  }
}

}  // namespace bench
