/* Exact sums without warp shuffles, which are not portable. The including prelude says how its
   language spells FW_GLOBAL, FW_LOCAL, FW_ITEM, fw_barrier and fw_atomic_add.

   The sums of tasks are added as integers, so their order does not matter. Word k of an accumulator
   counts units of 2^(32 k - 1075), and the last three count infinities of each sign, and NaN. */
#define FW_SPECIAL (FW_WORDS - 3)
/* Outside a kernel's own body, PoCL would let all work-groups share its local arrays. */
#define FW_INLINE static inline __attribute__((always_inline))

FW_INLINE void fw_add_exactly(FW_GLOBAL i64 *words, f64 x) {
  const i64 bits = fw_bits_as_i64(x), fraction = bits & 0xfffffffffffff;
  const int exponent = bits >> 52 & 2047, shift = exponent % 32;
  if (exponent == 2047) {
    fw_atomic_add(words + FW_SPECIAL + (fraction ? 2 : bits < 0), 1);
    return;
  }
  const u64 mantissa = exponent ? fraction | 0x10000000000000 : fraction << 1;
  for (int k = 0; k < 3; k++) {
    const i64 digit = (u32)(k ? mantissa >> (32 - shift) >> 32 * (k - 1) : mantissa << shift);
    fw_atomic_add(words + exponent / 32 + k, bits < 0 ? -digit : digit);
  }
}

/* All of a work-group come here together. Of a task's lanes with one slot, the first adds them up. */
FW_INLINE void fw_sum(FW_ITEM item, FW_LOCAL f64 *terms, FW_LOCAL i64 *slots, FW_GLOBAL i64 *words,
                      i64 slot, bool keyed, f64 x) {
  const int me = fw_local_id(item), lane = me % 32;
  terms[me] = x;
  if (keyed) slots[me] = slot;
  fw_barrier(item);
  if (keyed || lane == 0) {
    bool leads = true;
    f64 total = 0;
    for (int k = me - lane; k < me - lane + 32; k++)
      if (!keyed || slots[k] == slot) leads &= k >= me, total += terms[k];
    if (leads && total != 0) fw_add_exactly(words + slot, total);
  }
  fw_barrier(item);
}

/* A work-group for each slot and an item for each word. The accumulators are left at zero. */
FW_INLINE void fw_total(FW_ITEM item, FW_LOCAL f64 *terms, FW_GLOBAL f64 *total, FW_GLOBAL i64 *words,
                        i32 chunks) {
  const int k = fw_local_id(item);
  words += (i64)fw_group_id(item) * chunks * FW_WORDS + k;
  i64 count = 0;
  for (i32 chunk = 0; chunk < chunks; chunk++) count += words[chunk * FW_WORDS];
  for (i32 chunk = 0; chunk < chunks; chunk++) words[chunk * FW_WORDS] = 0;
  const f64 special = k == FW_SPECIAL ? INFINITY : k == FW_SPECIAL + 1 ? -INFINITY : NAN;
  terms[k] = !count ? 0.0 : k >= FW_SPECIAL ? special : fw_math(ldexp)((f64)count, 32 * k - 1075);
  fw_barrier(item);
  if (k == 0) {
    f64 sum = 0;
    for (int word = FW_WORDS - 1; word >= 0; word--) sum += terms[word];
    total[fw_group_id(item)] = sum;
  }
}
