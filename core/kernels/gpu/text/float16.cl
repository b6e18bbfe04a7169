// float16 and bfloat16 are held as their bits, and converted as core/detail/float16.h does it.

FUNCTION u32 bits_of(float x) { return BITS_OF_FLOAT(x); }

FUNCTION u16 to_float16(float x) {
  const u32 magnitude = bits_of(x) & 0x7fffffffU;
  u32 rest = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  if (magnitude < 0x38800000U) rest = bits_of(FLOAT_OF_BITS(magnitude) + 0.5f) & 0x7ffU;
  if (magnitude >= 0x47800000U) rest = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  return (u16)(rest | (bits_of(x) >> 16 & 0x8000U));
}

FUNCTION float from_float16(u32 bits) {
  const u32 magnitude = bits & 0x7fffU;
  const u32 wide = magnitude < 0x400U ? bits_of((float)magnitude * 5.9604644775390625e-8f)
                                      : (magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23);
  return FLOAT_OF_BITS(wide | (bits & 0x8000U) << 16);
}

FUNCTION u16 to_bfloat16(float x) {
  const u32 all = bits_of(x);
  return (u16)((x != x ? all | 0x400000U : all + 0x7fffU + (all >> 16 & 1U)) >> 16);
}

FUNCTION float from_bfloat16(u32 bits) { return FLOAT_OF_BITS(bits << 16); }
