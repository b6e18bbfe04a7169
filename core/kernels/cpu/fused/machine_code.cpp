#include <spool/core/detail/words.h>
#include <spool/core/kernels/cpu/fused/machine_code.h>
#include <spool/core/kernels/cpu/fused/x86.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/kernels/primitives/terms.h>
#include <spool/core/system/detail/code_memory.h>
#include <spool/core/system/detail/process.h>

#include <hwy/detect_targets.h>

#include <bitset>
#include <map>
#include <mutex>
#include <unordered_map>

namespace spool::detail::kernels::cpu {
namespace x86 {
namespace {

constexpr int sqrt_code = 0x51, and_code = 0x54, and_not_code = 0x55, or_code = 0x56,
              xor_code = 0x57;
constexpr int min_code = 0x5D, max_code = 0x5F, compare_code = 0xC2, mul_add_code = 0xB8,
              is_unordered = 0x03;

// The words that are one instruction: its code, and a comparison's condition.
constexpr std::array<std::tuple<std::string_view, int, int>, 9> plain_words = {
    {{"+", 0x58, 0},
     {"*", 0x59, 0},
     {"-", 0x5C, 0},
     {"/", 0x5E, 0},
     {"sqrt", sqrt_code, 0},
     {"fma", mul_add_code, 0},
     {"==", compare_code, 0x00},
     {"<=", compare_code, 0x12},
     {">", compare_code, 0x1E}}};
constexpr std::array<std::string_view, 8> other_words = {"input", "number",   "?",       "negate",
                                                         "fabs",  "copysign", "maximum", "minimum"};

const auto* find_plain(std::string_view word) {
  return std::ranges::find(plain_words, word, [](const auto& each) { return std::get<0>(each); });
}

bool has_instructions(const Term* term) {
  return (find_plain(term->word) != plain_words.end() ||
          std::ranges::count(other_words, term->word) > 0) &&
         std::ranges::all_of(term->arguments, has_instructions);
}

// The work on one vector, as instructions whose results go by their places in the list.
class Body {
 public:
  static constexpr int load = -1, store = -2, constant = -3, zero = -4;
  struct Operation {
    int code;
    SmallVector<size_t, 3> arguments;
    size_t detail;  // a plane, a constant's place, or a condition
    size_t last_use = 0;
  };

  explicit Body(const Arithmetic& arithmetic) : arithmetic_(arithmetic) {
    const Term first_input{"input", {}};
    size_t plane = arithmetic.inputs;
    for (const Arithmetic::Step& step : arithmetic.steps) {
      known_.clear();
      results_.push_back(
          evaluate(step.formula ? *terms_of(*step.formula).result : first_input, step));
      if (step.is_stored) add(store, {results_.back()}, plane++);
    }
  }

  std::vector<Operation> operations;
  std::vector<double> numbers;  // the constants after one for each plane

 private:
  size_t add(int code, const SmallVector<size_t, 3>& arguments, size_t detail = 0) {
    for (const size_t argument : arguments) operations[argument].last_use = operations.size();
    operations.push_back({code, arguments, detail});
    return operations.size() - 1;
  }

  size_t number(double value) {
    numbers.push_back(value);
    return add(constant, {}, arithmetic_.planes.size() + numbers.size() - 1);
  }

  size_t choose(size_t holds, size_t a, size_t b) {
    if (operations[a].code == zero) return add(and_not_code, {holds, b});
    const size_t first = add(and_code, {holds, a});
    return operations[b].code == zero ? first
                                      : add(or_code, {first, add(and_not_code, {holds, b})});
  }

  // Each step loads its inputs anew, which spares registers.
  size_t evaluate(const Term& term, const Arithmetic::Step& step) {
    if (!known_.contains(&term)) known_.emplace(&term, translate(term, step));
    return known_.at(&term);
  }

  size_t translate(const Term& term, const Arithmetic::Step& step) {
    SmallVector<size_t, 3> x;
    for (const Term* argument : term.arguments) x.push_back(evaluate(*argument, step));
    if (const auto* plain = find_plain(term.word); plain != plain_words.end())
      return add(std::get<1>(*plain), x, std::get<2>(*plain));
    if (term.word == "number") return term.is_zero() ? add(zero, {}) : number(term.number);
    if (term.word == "input") {
      const size_t value = step.arguments[static_cast<size_t>(term.number)];
      if (value >= arithmetic_.inputs) return results_[value - arithmetic_.inputs];
      return add(arithmetic_.planes[value] == Arithmetic::Lie::constant ? constant : load, {},
                 value);
    }
    if (term.word == "?") return choose(x[0], x[1], x[2]);
    if (term.word == "negate") return add(xor_code, {x[0], number(-0.0)});
    if (term.word == "fabs") return add(and_not_code, {number(-0.0), x[0]});
    if (term.word == "copysign") return choose(number(-0.0), x[1], x[0]);
    const size_t extreme = add(term.word == "maximum" ? max_code : min_code, x);
    return choose(add(compare_code, {x[0], x[0]}, is_unordered), x[0], extreme);
  }

  const Arithmetic& arithmetic_;
  std::vector<size_t> results_;
  std::map<const Term*, size_t> known_;
};

// The kernel has the planes' list in rdi, the row in rdx, a row's bytes in rcx and the place in it
// in rax. The stack has the count of rows, and then the constants.
class Kernel : public Assembler {
 public:
  Kernel(const Arithmetic& arithmetic, int vector_bytes)
      : planes_(arithmetic.planes),
        body_(arithmetic),
        size_(static_cast<int>(size_of(arithmetic.dtype))),
        widest_(vector_bytes) {}

  bool assemble() {
    if (std::ranges::count_if(planes_, [](Lie lie) { return lie != Lie::constant; }) >
        std::ssize(pointers))
      return false;
    const KernelCall call{};
    const auto in_call = [&](const auto& member) {
      return memory(rdi, reinterpret_cast<const std::byte*>(&member) -
                             reinterpret_cast<const std::byte*>(&call));
    };
    const int64_t frame = constant_at(planes_.size() + body_.numbers.size()).offset;
    bytes(0xFA1E0FF3, 4);  // endbr64
    for (const int saved : pointers) short_form(push, saved);
    general(lea, rsp, memory(rsp, -frame));
    general(move, rax, in_call(call.rows));
    general(put, rax, memory(rsp, 0));
    general(move, rax, in_call(call.columns));
    general(exclusive_or, rdx, {rdx});
    general(lea, rcx, memory(rdx, 0, rax, size_));
    general(move, rdi, in_call(call.more));
    for (size_t i = 0; i < body_.numbers.size(); ++i) {
      const double value = body_.numbers[i];
      short_form(move_number, rax, true);
      bytes(size_ == 8 ? std::bit_cast<uint64_t>(value)
                       : std::bit_cast<uint32_t>(static_cast<float>(value)),
            8);
      general(put, rax, constant_at(planes_.size() + i));
    }
    vector({0, 1, false, xor_code}, 16, zeros, zeros, {zeros});

    const size_t each_row = code.size();
    begin_row();
    for (int width = widest_; width >= size_; width /= 2) {
      if (!cover(width)) return false;
    }
    general(lea, rdx, memory(rdx, 1));
    general(compare, rdx, memory(rsp, 0));
    jump(if_less, each_row);

    general(lea, rsp, memory(rsp, frame));
    for (size_t i = pointers.size(); i-- > 0;) short_form(pop, pointers.at(i));
    bytes(0xC377F8C5, 4);  // vzeroupper, ret
    return true;
  }

 private:
  using Lie = Arithmetic::Lie;
  static constexpr std::array<int, 10> pointers = {r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
  static constexpr int zeros = 15;
  static constexpr int push = 0x50, pop = 0x58, move_number = 0xB8, move = 0x8B, put = 0x89,
                       lea = 0x8D, exclusive_or = 0x33, compare = 0x3B, multiply = 0x0FAF,
                       prefetch = 0x0F18;
  static constexpr int if_less = 0xC, if_at_most = 0xE, if_greater = 0xF;

  static Operand constant_at(size_t place) {
    return memory(rsp, 8 * static_cast<int64_t>(place + 1));
  }
  int pointer_to(size_t plane) const {
    return pointers.at(plane - std::count(planes_.begin(), planes_.begin() + plane, Lie::constant));
  }

  void begin_row() {
    for (size_t i = 0; i < planes_.size(); ++i) {
      const auto plane = static_cast<int64_t>(i * sizeof(Plane));
      general(move, rax, memory(rdi, plane + int64_t{offsetof(Plane, row_stride)}));
      general(multiply, rax, {rdx});
      general(move, rsi, memory(rdi, plane + int64_t{offsetof(Plane, data)}));
      if (planes_[i] != Lie::constant) {
        general(lea, pointer_to(i), memory(rsi, 0, rax, size_));
        continue;
      }
      general(move, rax, memory(rsi, 0, rax, size_), size_ == 8);
      general(put, rax, constant_at(i));
    }
    general(exclusive_or, rax, {rax});
  }

  // As many of the widest vectors as fit, or one narrower one.
  bool cover(int width) {
    general(lea, rsi, memory(rax, width));
    general(compare, rsi, {rcx});
    const size_t too_wide = jump(if_greater);
    const size_t again = code.size();
    for (size_t i = 0; width == widest_ && i < planes_.size(); ++i) {
      if (planes_[i] == Lie::streaming)
        general(prefetch, 1, memory(pointer_to(i), 2048, rax), false);
    }
    if (!work_on_vector(width)) return false;
    general(move, rax, {rsi});
    if (width == widest_) {
      general(lea, rsi, memory(rax, width));
      general(compare, rsi, {rcx});
      jump(if_at_most, again);
    }
    land(too_wide);
    return true;
  }

  bool work_on_vector(int width) {
    std::vector<int> homes;
    unsigned taken = 1U << zeros;
    for (const Body::Operation& each : body_.operations) {
      // It is none of the arguments' registers, since a multiply-add fills it before it reads them.
      const int home = each.code == Body::zero ? zeros : std::countr_one(taken);
      if (home > zeros) return false;
      std::array<int, 3> x{};
      for (size_t i = 0; i < each.arguments.size(); ++i) {
        x.at(i) = homes[each.arguments[i]];
        if (body_.operations[each.arguments[i]].last_use == homes.size()) taken &= ~(1U << x.at(i));
      }
      taken |= 1U << zeros | (each.last_use == 0 ? 0 : 1U << home);
      homes.push_back(home);
      carry_out(each, width, home, x);
    }
    return true;
  }

  void carry_out(const Body::Operation& each, int used, int to, std::array<int, 3> x) {
    const bool is_double = size_ == 8;
    const int width = std::max(used, 16);
    const auto packed = [&](int opcode) { return Opcode{is_double ? 1 : 0, 1, is_double, opcode}; };
    // Less than a vector moves as a single number.
    const auto moving = [&](int opcode) {
      return used < 16 ? Opcode{used == 4 ? 2 : 3, 1, false, opcode} : packed(opcode);
    };
    switch (each.code) {
      case Body::zero: return;
      case Body::load:
        return vector(moving(0x10), width, to, 0, memory(pointer_to(each.detail), 0, rax));
      case Body::store:
        return vector(moving(0x11), width, x[0], 0, memory(pointer_to(each.detail), 0, rax));
      case Body::constant:
        return vector({1, 2, is_double && width == 64, is_double ? 0x19 : 0x18},
                      std::max(width, 32), to, 0, constant_at(each.detail));
      case sqrt_code: return vector(packed(sqrt_code), width, to, 0, {x[0]});
      case mul_add_code:
        vector(packed(0x28), width, to, 0, {x[2]});
        return vector({1, 2, is_double, mul_add_code}, width, to, x[0], {x[1]});
      case compare_code:
        // AVX-512 compares into a mask register, here k1.
        vector(packed(compare_code), width, width == 64 ? 1 : to, x[0], {x[1]});
        bytes(each.detail);
        if (width == 64) vector({2, 2, is_double, 0x38}, width, to, 0, {1});
        return;
      default: return vector(packed(each.code), width, to, x[0], {x[1]});
    }
  }

  const SmallVector<Lie, 16>& planes_;
  Body body_;
  int size_, widest_;
};

constexpr size_t most_kernels = 4096;  // of a page or two each
constinit std::mutex kernels_mutex;
[[maybe_unused]] const bool kernels_survive_forks = on_fork(
    [] { kernels_mutex.lock(); }, [] { kernels_mutex.unlock(); }, [] { kernels_mutex.unlock(); });

}  // namespace
}  // namespace x86

bool is_arithmetic(Formula formula) {
  static const auto all = [] {
    std::bitset<table_size> each;
    for (size_t i = 0; i < table_size; ++i)
      each[i] = x86::has_instructions(terms_of(static_cast<Formula>(i)).result);
    return each;
  }();
  return is_in_table(formula) && all[static_cast<size_t>(formula)];
}

std::vector<uint8_t> assemble(const Arithmetic& arithmetic, int vector_bytes) {
  x86::Kernel kernel(arithmetic, vector_bytes);
  return kernel.assemble() ? std::move(kernel.code) : std::vector<uint8_t>();
}

SlabKernel machine_code_for(const Arithmetic& arithmetic) {
  const int64_t target = vectors().target();
  if (!SPOOL_MACHINE_CODE || (target != HWY_AVX2 && target != HWY_AVX3)) return nullptr;
  Words key = {target, size_of(arithmetic.dtype), static_cast<int64_t>(arithmetic.inputs)};
  put_words(key, arithmetic.planes);
  for (const auto& [formula, arguments, is_stored] : arithmetic.steps) {
    put_words(key, formula);
    put_words(key, is_stored);
    put_words(key, arguments);
  }
  const std::scoped_lock lock(x86::kernels_mutex);
  static std::unordered_map<Words, CodeMemory, WordsHash> known;
  auto found = known.find(key);
  if (found == known.end() && known.size() < x86::most_kernels)
    found =
        known.try_emplace(std::move(key), assemble(arithmetic, target == HWY_AVX3 ? 64 : 32)).first;
  return found == known.end() ? nullptr : reinterpret_cast<SlabKernel>(found->second.start());
}

}  // namespace spool::detail::kernels::cpu
