#include <spool/core/graph/attributes.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::detail::kernels {

template <class T, class... Choices>
concept OneOf = (std::same_as<std::remove_const_t<T>, Choices> || ...);

// The members that put_words() takes, for each instruction and for the structs inside them.
template <class T>
static auto attributes(const T& x) {
  // clang-format off
  if constexpr (OneOf<T, Map>) return std::tie(x.formula);
  else if constexpr (OneOf<T, Reduce>) return std::tie(x.reducer, x.shape, x.order);
  else if constexpr (OneOf<T, ArgReduce>) return std::tie(x.max_or_min, x.axis);
  else if constexpr (OneOf<T, SegmentReduce>) return std::tie(x.reducer, x.offsets);
  else if constexpr (OneOf<T, Scan, LinkedScan>) return std::tie(x.axis, x.from_end);
  else if constexpr (OneOf<T, Sort>) return std::tie(x.descending);
  else if constexpr (OneOf<T, Search>) return std::tie(x.with_equal);
  else if constexpr (OneOf<T, Gather>) return std::tie(x.axis);
  else if constexpr (OneOf<T, Scatter>) return std::tie(x.axis, x.adds);
  else if constexpr (OneOf<T, Check>) return std::tie(x.size, x.failure, x.ignored);
  else if constexpr (OneOf<T, CheckFailure>) return std::tie(x.op, x.shape, x.axis);
  else if constexpr (OneOf<T, Matmul>) return std::tie(x.adds);
  else if constexpr (OneOf<T, Ramp>) return std::tie(x.start, x.step);
  else if constexpr (OneOf<T, Random>) return std::tie(x.distribution, x.low, x.high, x.forks);
  else if constexpr (OneOf<T, DropoutFactors>) return std::tie(x.p, x.first);
  else if constexpr (OneOf<T, Attention>)
    return std::tie(x.causal, x.scale, x.spans, x.dropout, x.from_end);
  else if constexpr (OneOf<T, AttentionBackward, RecurrenceBackward>) return std::tie(x.forward);
  else if constexpr (OneOf<T, Convolution>) return std::tie(x.form, x.geometry);
  else if constexpr (OneOf<T, Fourier>) return std::tie(x.scale, x.doubles);
  else if constexpr (OneOf<T, Pooling, Unpooling>) return std::tie(x.rows, x.columns);
  else if constexpr (OneOf<T, Recurrence>) return std::tie(x.cell, x.steps);
  else if constexpr (OneOf<T, RowNorm>) return std::tie(x.centred, x.eps);
  else if constexpr (OneOf<T, RowNormBackward>) return std::tie(x.centred);
  else if constexpr (OneOf<T, RepeatRows, SegmentPeaks>) return std::tie(x.offsets);
  else if constexpr (OneOf<T, PickRows>) return std::tie(x.picks, x.fill);
  else if constexpr (OneOf<T, Softmax>) return std::tie(x.collapsed, x.logarithm);
  else if constexpr (OneOf<T, Squares>) return std::tie(x.eps);
  else if constexpr (OneOf<T, WeighTargets>) return std::tie(x.ignored, x.average);
  else if constexpr (OneOf<T, Triangle>) return std::tie(x.diagonal, x.lower);
  else if constexpr (OneOf<T, SgdStep>) return std::tie(x.momentum, x.weight_decay, x.nesterov);
  else if constexpr (OneOf<T, AdamStep>)
    return std::tie(x.beta1, x.beta2, x.eps, x.weight_decay, x.decoupled_decay);
  else if constexpr (OneOf<T, RmspropStep>)
    return std::tie(x.alpha, x.eps, x.weight_decay, x.momentum, x.centered);
  else if constexpr (OneOf<T, AdagradStep>) return std::tie(x.eps, x.weight_decay, x.lr_decay);
  else if constexpr (OneOf<T, Solve, Cholesky>) return std::tie(x.op);
  // clang-format on
  else {
    static_assert(std::is_empty_v<T> || OneOf<T, Shuffle, Finished, Fused>,
                  "list its attributes here");
    return std::tie();
  }
}

}  // namespace spool::detail::kernels

namespace spool::detail::graph {
namespace {

using namespace kernels;

// Visits the instruction, or for a backward one its forward.
void visit_forward(auto& instruction, const auto& visit) {
  instruction.visit([&](auto& each) {
    if constexpr (requires { each.forward; }) {
      visit(each.forward);
    } else {
      visit(each);
    }
  });
}

// Visits the instruction's span, if it has one.
void visit_list(auto& instruction, const auto& visit) {
  visit_forward(instruction, [&](auto& x) {
    if constexpr (requires { x.offsets; }) visit(x.offsets);
    if constexpr (requires { x.picks; }) visit(x.picks);
    if constexpr (requires { x.steps; }) visit(x.steps);
    if constexpr (requires { x.spans; }) visit(x.spans);
  });
}

// Visits the RandomState or the DropoutFactors that the instruction draws by, if there is one.
void visit_draw(auto& instruction, const auto& visit) {
  visit_forward(instruction, [&]<class I>(I& x) {
    if constexpr (OneOf<I, Random, Shuffle>) visit(x.start);
    if constexpr (OneOf<I, DropoutFactors>) visit(x);
    if constexpr (OneOf<I, Attention>) {
      if (x.dropout) visit(*x.dropout);
    }
  });
}

// The compiler's own word for a type or a constant, without its namespaces.
std::string_view last_word(std::string_view signature) {
  signature = signature.substr(signature.find(" = "));
  signature = signature.substr(0, signature.find_first_of(";]"));
  return signature.substr(signature.rfind(':') + 1);
}

template <class T>
std::string_view word_for_type() {
  return last_word(__PRETTY_FUNCTION__);
}

template <auto Value>
std::string_view word_for_value() {
  return last_word(__PRETTY_FUNCTION__);
}

template <auto Last>
std::string_view word_for(decltype(Last) value) {
  return [&]<size_t... I>(std::index_sequence<I...> /*values*/) {
    return std::array{
        word_for_value<static_cast<decltype(Last)>(I)>...}[static_cast<size_t>(value)]();
  }(std::make_index_sequence<static_cast<size_t>(Last) + 1>());
}

std::string_view word_for_work(const Copy& /*work*/) { return "copy"; }
std::string_view word_for_work(const Map& work) { return word_for<Formula::where>(work.formula); }
std::string_view word_for_work(Reducer work) { return word_for<Reducer::min>(work); }

std::string name_of_group(const Fused& fused) {
  std::vector<std::pair<std::string_view, int>> counts;
  for (const Fused::Node& node : fused.nodes) {
    const std::string_view word =
        std::visit([](const auto& work) { return word_for_work(work); }, node.work);
    const auto found = std::ranges::find(counts, word, [](const auto& each) { return each.first; });
    ++(found == counts.end() ? counts.emplace_back(word, 0) : *found).second;
  }
  std::string text;
  for (const auto& [word, count] : counts) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", word);
    if (count > 1) text += fmt::format(" x{}", count);
  }
  return fused.nodes.size() == 1 ? text : "Fused(" + text + ")";
}

std::string name_of_product(const Finished& finished) {
  std::string text = std::holds_alternative<Matmul>(finished.product) ? "Matmul" : "Convolution";
  for (const Finished::Stage& stage : finished.stages)
    text += fmt::format("+{}", word_for_work(Map{stage.formula}));
  return text;
}

}  // namespace

void put_instruction(Words& words, const Instruction& instruction) {
  put_words(words, instruction.index());
  instruction.visit([&](const auto& each) { put_words(words, each); });
}

void own_lists(Step& step, const Step* other) {
  visit_list(step.instruction, [&]<class T>(std::span<const T>& list) {
    if (other) {
      visit_list(other->instruction, [&]<class U>(const std::span<const U>& others) {
        if constexpr (std::same_as<T, int64_t> && std::same_as<U, int64_t>) {
          if (!std::ranges::equal(list, others)) return;
          list = others;
          step.lists = other->lists;
        }
      });
    }
    if (step.lists) return;
    const auto own = std::make_shared<const std::vector<T>>(list.begin(), list.end());
    list = *own;
    step.lists = own;
  });
}

bool steps_weights(const Instruction& instruction) {
  return instruction.visit([](const auto& x) { return requires { x.lr; }; });
}

bool is_live(const Instruction& instruction) {
  return steps_weights(instruction) || random_state_of(instruction);
}

std::optional<RandomState> random_state_of(const Instruction& instruction) {
  std::optional<RandomState> state;
  visit_draw(instruction, [&]<class T>(const T& draw) {
    if constexpr (OneOf<T, RandomState>) state = draw;
    if constexpr (OneOf<T, DropoutFactors>) state = draw.origin;
  });
  return state;
}

void set_random_state(Instruction& instruction, RandomState state) {
  visit_draw(instruction, [&]<class T>(T& draw) {
    if constexpr (OneOf<T, RandomState>) draw = state;
    if constexpr (OneOf<T, DropoutFactors>)
      draw = DropoutFactors::at(state, draw.p).from(draw.first);
  });
}

bool may_fail(const Instruction& instruction) {
  return instruction.visit([]<class I>(const I& /*each*/) {
    return OneOf<I, Check, Solve, Cholesky, SingularValues, Eigenvalues>;
  });
}

std::string name_of(const Instruction& instruction) {
  return instruction.visit([]<class I>(const I& each) {
    if constexpr (OneOf<I, Fused>) {
      return name_of_group(each);
    } else if constexpr (OneOf<I, Finished>) {
      return name_of_product(each);
    } else if constexpr (OneOf<I, Copy, Map>) {
      return std::string(word_for_work(each));
    } else if constexpr (OneOf<I, Reduce>) {
      return std::string(word_for_work(each.reducer));
    } else {
      return std::string(word_for_type<I>());
    }
  });
}

}  // namespace spool::detail::graph
