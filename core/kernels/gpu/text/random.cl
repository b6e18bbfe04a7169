// The CPU's streams of random bits, and the same numbers from them.

typedef struct {
  u64 first, second;
} Bits;

// Philox 4x32-10.
FUNCTION Bits random_block(u64 seed, u64 counter) {
  u32 a = (u32)counter, b = (u32)(counter >> 32), c = 0, d = 0;
  u32 low_key = (u32)seed, high_key = (u32)(seed >> 32);
  for (int pass = 0; pass < 10; ++pass) {
    const u64 first = (u64)0xD2511F53U * a;
    const u64 second = (u64)0xCD9E8D57U * c;
    a = (u32)(second >> 32) ^ b ^ low_key;
    b = (u32)second;
    c = (u32)(first >> 32) ^ d ^ high_key;
    d = (u32)first;
    low_key += 0x9E3779B9U;
    high_key += 0xBB67AE85U;
  }
  const Bits bits = {(u64)a << 32 | b, (u64)c << 32 | d};
  return bits;
}

// In [0, 1), from only as many bits as the type holds.
#define DIGITS(type) (sizeof(type) == 4 ? 24 : 53)
#define UNIT(type, bits) \
  ((type)(i64)((bits) >> (64 - DIGITS(type))) / (type)((i64)1 << DIGITS(type)))

KERNEL draw(DENSE(T, out), i64 count, u64 seed, u64 counter, i64 is_normal, u64 low, u64 high) {
  START(out);
  FOR_EACH(pair, (count + 1) / 2) {
    const Bits bits = random_block(seed, counter + pair);
#if FLOATING
    T first = UNIT(T, bits.first);
    T second = UNIT(T, bits.second);
    if (is_normal) {
      const Wide radius = sqrt((Wide)-2 * log((Wide)1 - UNIT(Wide, bits.first)));
      const Wide angle = CONSTANT(6.283185307179586) * UNIT(Wide, bits.second);
      first = (T)(radius * cos(angle));
      second = (T)(radius * sin(angle));
    }
#else
    const T first = (T)(low + HIGH_PRODUCT(bits.first, high - low));
    const T second = (T)(low + HIGH_PRODUCT(bits.second, high - low));
#endif
    out[2 * pair] = first;
    if (2 * pair + 1 < count) out[2 * pair + 1] = second;
  }
}

// By SplitMix64.
KERNEL drop(DENSE(T, out), i64 count, u64 seed, u64 first, u64 threshold, A kept) {
  START(out);
  FOR_EACH(i, count) {
    u64 bits = seed + (first + i) * 0x9E3779B97F4A7C15UL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9UL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBUL;
    out[i] = (bits ^ bits >> 31) >> 1 >= threshold ? kept : (A)0;
  }
}
