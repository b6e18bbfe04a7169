#include <spool/autograd/detail/notes.h>
#include <spool/autograd/detail/pass.h>
#include <spool/autograd/operator.h>
#include <spool/core/base/names.h>
#include <spool/debug/console.h>
#include <spool/debug/detail/check.h>
#include <spool/debug/detail/recording.h>
#include <spool/debug/detail/summary.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <iostream>
#include <set>

namespace spool {
namespace {

using detail::Edge;
using detail::suggest;

constexpr std::string_view which_gradient =
    "The check used a random incoming gradient, not this pass's own, which could hide a fault.";

// The first word of a line, and the rest, without the spaces around them.
std::pair<std::string_view, std::string_view> split_command(std::string_view line) {
  constexpr std::string_view spaces = " \t\r";
  const auto trim = [&](std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
    return text.substr(0, text.find_last_not_of(spaces) + 1);
  };
  line = trim(line);
  const size_t end = std::min(line.find_first_of(spaces), line.size());
  return {line.substr(0, end), trim(line.substr(end))};
}

class Console {
 public:
  Console(const Tensor& y, const BackwardOptions& options, std::ostream& output, bool break_on_nan)
      : stepper_(y, options),
        total_(stepper_.remaining()),
        output_(output),
        break_on_nan_(break_on_nan) {
    for (const auto& vertex : stepper_.pass().schedule().vertices()) {
      for (const Edge& edge : edges_into(*vertex.edge)) {
        if (!name_of(edge).empty()) named_[name_of(edge)].edge = edge;
      }
    }
  }

  void run(std::istream& input) {
    say("A backward pass of {} steps. Type help for the commands.", total_);
    for (std::string line;
         !leaving_ && output_ << "(spool) " << std::flush && std::getline(input, line);) {
      const auto [word, argument] = split_command(line);
      obey(word.empty() ? "next" : word, argument);
    }
    if (!leaving_) output_ << '\n';
    if (failure_) std::rethrow_exception(failure_);
    stepper_.finish();
  }

 private:
  struct Command {
    std::string_view name, arguments, help;
    void (Console::*run)(std::string_view argument);
  };
  static const std::array<Command, 11> commands;

  // A tensor that the user can ask about.
  struct Subject {
    Edge edge;
    Tensor value = {};
    Tensor grad = {};
  };

  template <class... Args>
  void say(fmt::format_string<Args...> format, Args&&... arguments) {
    output_ << fmt::format(format, std::forward<Args>(arguments)...) << '\n';
  }

  // Any start of a command will do, and the first that matches wins.
  void obey(std::string_view word, std::string_view argument) {
    std::vector<std::string> names;
    for (const Command& command : commands) {
      names.emplace_back(command.name);
      if (!command.name.starts_with(word)) continue;
      try {
        return (this->*command.run)(argument);
      } catch (const Error& error) {
        return say("{}", error.what());
      }
    }
    say("There is no command {:?}.{}", word, suggest(word, names));
  }

  bool advance() {
    if (failure_) throw TapeError("The pass has failed, and quit will pass the error on.");
    std::optional<Step> step;
    try {
      step = stepper_.next();
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
    if (!step) {
      say("The pass is over. Type quit to go on with the program.");
      return false;
    }
    step_ = std::move(step);
    for (const auto& [name, grad] : step_->named) named_[name].grad = grad;
    return true;
  }

  void show_step() {
    say("step {}/{}: {}", steps_done(), total_, describe(*step_));
    if (const auto found = wrong_.find(steps_done()); found != wrong_.end())
      say("{}", found->second);
  }

  size_t steps_done() const { return total_ - stepper_.remaining(); }

  const Edge& edge_of_step(size_t number) const {
    const detail::Schedule& schedule = stepper_.pass().schedule();
    return *schedule.vertices()[schedule.order()[number - 1]].edge;
  }

  std::string reason_to_stop() const {
    if (wrong_.contains(steps_done())) return "a wrong Operator";
    if (op_breaks_.contains(step_->op)) return step_->op;
    for (const auto& [name, grad] : step_->named) {
      if (name_breaks_.contains(name)) return fmt::format("{:?}, whose gradient is complete", name);
    }
    const bool made_nan = break_on_nan_ && detail::has_nan(step_->grad_inputs) &&
                          !detail::has_nan(step_->grad_outputs);
    return made_nan ? "a new NaN" : "";
  }

  void next(std::string_view argument) {
    size_t count = 1;
    if (!argument.empty() &&
        (std::from_chars(argument.begin(), argument.end(), count).ptr != argument.end() ||
         count == 0)) {
      throw ValueError("next takes a count of steps, not {:?}.", argument);
    }
    for (; count > 0 && advance(); --count) show_step();
  }

  void resume(std::string_view /*argument*/) {
    while (advance()) {
      const std::string reason = reason_to_stop();
      if (reason.empty()) continue;
      say("Stopped at {}.", reason);
      return show_step();
    }
  }

  void add_break(std::string_view target) {
    std::vector<std::string> known = stepper_.names_ahead();
    if (std::ranges::find(known, target) != known.end()) {
      name_breaks_.emplace(target);
      return say("Will stop when the gradient of {:?} is complete.", target);
    }
    if (detail::same_name(target, "nan")) {
      break_on_nan_ = true;
      return say("Will stop at a step that makes a NaN.");
    }
    for (const std::string& op : stepper_.ops_ahead()) {
      known.push_back(op);
      if (!detail::same_name(op, target)) continue;
      op_breaks_.insert(op);
      return say("Will stop at each {}.", op);
    }
    known.emplace_back("nan");
    if (target.empty()) throw ValueError("break takes an op, a tensor's name, or nan.");
    throw ValueError("No op or tensor {:?} is ahead.{}", target, suggest(target, known));
  }

  void delete_breaks(std::string_view /*argument*/) {
    op_breaks_.clear();
    name_breaks_.clear();
    break_on_nan_ = false;
    say("There are no breakpoints now.");
  }

  Subject find(std::string_view name) const {
    std::map<std::string, Subject, std::less<>> subjects(named_.begin(), named_.end());
    if (step_) {
      const detail::Recording* recording = recording_of(*step_->node);
      for (uint32_t i = 0; i < step_->grad_outputs.size(); ++i) {
        subjects.emplace(fmt::format("out{}", i),
                         Subject{{step_->node, {}, i}, {}, step_->grad_outputs[i]});
      }
      for (size_t i = 0; i < step_->grad_inputs.size(); ++i) {
        subjects.emplace(
            fmt::format("in{}", i),
            Subject{step_->node->edges[i], recording ? recording->call().inputs[i] : Tensor(),
                    step_->grad_inputs[i]});
      }
    }
    if (const auto found = subjects.find(name.empty() ? "out0" : name); found != subjects.end())
      return found->second;
    std::vector<std::string> known;
    known.reserve(subjects.size());
    for (const auto& [label, subject] : subjects) known.push_back(label);
    throw ValueError("There is no tensor {:?}.{}{}", name, suggest(name, known),
                     step_ ? "" : " No step has run yet.");
  }

  void print_value(std::string_view name) {
    const Subject subject = find(name);
    const Tensor value = subject.value.defined() ? subject.value : detail::value_at(subject.edge);
    if (!value.defined())
      throw TapeError("That value was not kept. Compute the forward pass in DebugMode.");
    say("{}", value);
  }

  void print_gradient(std::string_view name) {
    const Subject subject = find(name);
    if (!subject.grad.defined())
      throw TapeError("{:?} {}.", name,
                      subject.edge ? "has no complete gradient yet" : "needs no gradient");
    say("{}", subject.grad);
  }

  void check(std::string_view argument) {
    const auto [word, rest] = split_command(argument);
    const std::string_view order = word == "all" ? rest : argument;
    if (!order.empty() && order != "1" && order != "2")
      throw ValueError("check takes all, and the order 1 or 2, not {:?}.", argument);
    const GradcheckOptions options{.order = order == "2" ? 2 : 1};
    if (word == "all") return check_all(options);
    if (!step_) throw ValueError("No step has run yet. To check every step, type check all.");
    say("{}\n{}", gradcheck(*step_, options), which_gradient);
  }

  void check_all(const GradcheckOptions& options) {
    wrong_.clear();
    size_t checked = 0;
    for (size_t number = 1; number <= total_; ++number) {
      const auto report = detail::screen(*edge_of_step(number).node, options);
      if (!report || report->verdict == GradcheckReport::Verdict::nothing_to_check) continue;
      ++checked;
      if (*report) continue;
      wrong_.emplace(number, *report);
      say("{}", line_for_step(number));
    }
    say("Checked {} of {} steps: {} wrong.", checked, total_, wrong_.size());
    if (checked > 0) say("{}", which_gradient);
    if (checked < total_)
      say("The rest have no slope, cannot be run again, or were not recorded in DebugMode.");
    if (wrong_.empty()) return;

    const auto& [first, report] = *wrong_.begin();
    if (first <= steps_done() || failure_) return say("step {}/{}: {}", first, total_, report);
    try {
      while (steps_done() < first) advance();
    } catch (const Error&) {
      say("step {}/{}: {}", first, total_, report);
      throw;
    }
    show_step();
  }

  std::string line_for_step(size_t number) const {
    const Edge& edge = edge_of_step(number);
    return fmt::format("{:>5}  {}{} {}  {}{}", number, edge.node->op().name(),
                       detail::quoted_name(name_of(edge)), shape_of(edge),
                       edge.node->trace ? edge.node->trace->where : "",
                       wrong_.contains(number) ? "  <- wrong" : "");
  }

  void list(std::string_view /*argument*/) {
    constexpr size_t most = 10;
    const auto ahead = stepper_.pass().remaining();
    for (size_t i = 1; i <= std::min(most, ahead.size()); ++i)
      say("{}", line_for_step(steps_done() + i));
    if (ahead.size() > most) say("and {} more", ahead.size() - most);
    if (ahead.empty()) say("No step is left.");
  }

  void help(std::string_view /*argument*/) {
    for (const Command& command : commands)
      say("  {:<24}{}", fmt::format("{} {}", command.name, command.arguments), command.help);
    say("A TENSOR is a name, or in0, in1, ... or out0 of the last step. A command may be "
        "shortened.");
  }

  void quit(std::string_view /*argument*/) { leaving_ = true; }

  Stepper stepper_;
  size_t total_;
  std::ostream& output_;
  std::optional<Step> step_;
  std::map<std::string, Subject> named_;
  std::set<std::string> op_breaks_;
  std::set<std::string> name_breaks_;
  std::map<size_t, GradcheckReport> wrong_;  ///< by the steps' numbers, from check all
  bool break_on_nan_;
  bool leaving_ = false;
  std::exception_ptr failure_;
};

const std::array<Console::Command, 11> Console::commands = {{
    {"next", "[COUNT]", "run one step, as an empty line does", &Console::next},
    {"step", "[COUNT]", "the same as next", &Console::next},
    {"continue", "", "run to a breakpoint, or to the end", &Console::resume},
    {"break", "OP | NAME | nan", "stop at an op, a named tensor's gradient, or a new NaN",
     &Console::add_break},
    {"delete", "", "remove the breakpoints", &Console::delete_breaks},
    {"print", "TENSOR", "show a value", &Console::print_value},
    {"grad", "TENSOR", "show a gradient", &Console::print_gradient},
    {"check", "[all] [2]",
     "check the last step or every step numerically, to first or second order", &Console::check},
    {"list", "", "show the steps ahead", &Console::list},
    {"help", "", "show this list", &Console::help},
    {"quit", "", "finish the pass, and go on with the program", &Console::quit},
}};

}  // namespace

void debug_backward(const Tensor& y, const BackwardOptions& options) {
  debug_backward(y, std::cin, std::cout, options);
}

// DebugMode would throw at a NaN. The console stops there instead.
void debug_backward(const Tensor& y, std::istream& input, std::ostream& output,
                    const BackwardOptions& options) {
  const bool watched = detail::values_are_watched();
  const detail::StateScope unobserved({});
  Console(y, options, output, watched).run(input);
}

}  // namespace spool
