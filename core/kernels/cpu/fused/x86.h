#pragma once

// The few forms of x86-64 instructions that machine_code.cpp needs. asmjit would do, but Debian's
// build of it cannot be linked into a plug-in.
#include <cstdint>
#include <vector>

namespace spool::detail::kernels::cpu::x86 {

enum Register : uint8_t {
  rax,
  rcx,
  rdx,
  rbx,
  rsp,
  rbp,
  rsi,
  rdi,
  r8,
  r9,
  r10,
  r11,
  r12,
  r13,
  r14,
  r15
};

/// A register of either kind, or the memory at base + index * scale + offset.
struct Operand {
  int base;
  bool is_memory = false;
  int32_t offset = 0;
  int index = rsp;  ///< which stands for none
  int scale = 1;
};

constexpr Operand memory(int base, int64_t offset, int index = rsp, int scale = 1) {
  return {base, true, static_cast<int32_t>(offset), index, scale};
}

/// A vector instruction as the manuals list it: "66 0F38 W1 B8" is {1, 2, true, 0xB8}.
struct Opcode {
  int prefix;  ///< none, 66, F3 or F2
  int map;     ///< 1 for 0F, and 2 for 0F38
  bool wide;
  int code;
};

class Assembler {
 public:
  void bytes(uint64_t value, int count = 1) {
    for (; count > 0; --count, value >>= 8) code.push_back(static_cast<uint8_t>(value));
  }

  /// An instruction on general registers, with a code of one byte or of 0F and one more.
  void general(int opcode, int reg, Operand other, bool is_64_bit = true) {
    bytes(0x40 | (is_64_bit ? 8 : 0) | high_bits(reg, other));
    if (opcode > 0xFF) bytes(0x0F);
    bytes(opcode);
    operands(reg, other);
  }

  /// One with a register in the lowest bits of its code.
  void short_form(int opcode, int reg, bool is_64_bit = false) {
    bytes(0x40 | (is_64_bit ? 8 : 0) | reg >> 3);
    bytes(opcode | (reg & 7));
  }

  /// On vectors of `width` bytes, in the registers 0 to 15. `first` is 0 where there is none.
  void vector(Opcode opcode, int width, int reg, int first, Operand second) {
    const int middle = (opcode.wide ? 0x80 : 0) | (15 - first) << 3 | opcode.prefix;
    const bool is_evex = width == 64;
    bytes(is_evex ? 0x62 : 0xC4);
    bytes((7 - high_bits(reg, second)) << 5 | (is_evex ? 0x10 : 0) | opcode.map);
    bytes(middle | (width >= 32 ? 4 : 0));
    if (is_evex) bytes(0x48);
    bytes(opcode.code);
    operands(reg, second);
  }

  /// Jumps if the condition holds. Returns what land() takes, if the target is still to come.
  size_t jump(int condition, size_t target = 0) {
    bytes(0x800F | condition << 8, 2);
    bytes(target - (code.size() + 4), 4);
    return code.size();
  }
  void land(size_t jump) {
    for (size_t i = 0; i < 4; ++i)
      code[jump - 4 + i] = static_cast<uint8_t>((code.size() - jump) >> 8 * i);
  }

  std::vector<uint8_t> code;

 private:
  static int high_bits(int reg, Operand other) {
    return (reg >> 3) << 2 | (other.index >> 3) << 1 | other.base >> 3;
  }

  // Memory always takes the longest form, which has no exceptions.
  void operands(int reg, Operand other) {
    if (!other.is_memory) return bytes(0xC0 | (reg & 7) << 3 | (other.base & 7));
    bytes(0x84 | (reg & 7) << 3);
    bytes(__builtin_ctz(other.scale) << 6 | (other.index & 7) << 3 | (other.base & 7));
    bytes(other.offset, 4);
  }
};

}  // namespace spool::detail::kernels::cpu::x86
