#define fw_fma __fma_rn
#define fw_fmaf __fmaf_rn
#define fw_math(name) name
#define fw_bits_as_f64 __longlong_as_double
#define fw_bits_as_i64 __double_as_longlong
#define fw_bits_as_f32 __int_as_float
#define fw_bits_as_i32 __float_as_int

/* Packs are loaded and stored whole, in accesses of up to 16 bytes. */
typedef double1 f64x1; typedef double2 f64x2;
typedef float1 f32x1; typedef float2 f32x2; typedef float4 f32x4;
typedef int1 i32x1; typedef int2 i32x2; typedef int4 i32x4;

#define FW_WARP 0xffffffffu
#define fw_prefetch(pointer) asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer))

__device__ __forceinline__ f64 fw_warp_sum(f64 x) {
  for (int distance = 16; distance; distance /= 2) x += __shfl_xor_sync(FW_WARP, x, distance);
  return x;
}

/* The sums of warps are added exactly, as integers, so their order does not matter. Word k of an
   accumulator counts units of 2^(32 k - 1075), and the last is a double for infinities and NaN. */
__device__ __forceinline__ void fw_sum(i64 *words, bool active, f64 x) {
  x = fw_warp_sum(active ? x : 0.0);
  const i64 bits = __double_as_longlong(x);
  const int lane = threadIdx.x % 32, exponent = bits >> 52 & 2047;
  if (exponent == 2047) {
    if (lane == 0) atomicAdd((f64 *)words + FW_WORDS - 1, x);
  } else if (lane < 3) {
    const i64 fraction = bits & (1LL << 52) - 1;
    const unsigned long long mantissa = exponent ? fraction | 1LL << 52 : fraction << 1;
    const int shift = exponent % 32;
    const i64 digit = (u32)(lane ? mantissa >> (32 - shift) >> 32 * (lane - 1) : mantissa << shift);
    atomicAdd((unsigned long long *)words + exponent / 32 + lane, bits < 0 ? -digit : digit);
  }
}

/* The same where lanes add to different slots: one round for each slot among them. */
__device__ __forceinline__ void fw_keyed_sum(i64 *words, i64 offset, bool active, f64 x) {
  for (u32 waiting = __ballot_sync(FW_WARP, active); waiting;) {
    const i64 chosen = __shfl_sync(FW_WARP, offset, __ffs(waiting) - 1);
    fw_sum(words + chosen, active && offset == chosen, x);
    waiting &= ~__ballot_sync(FW_WARP, offset == chosen);
  }
}

/* A block for each slot and a thread for each word. The accumulators are left at zero. */
__device__ __forceinline__ void fw_total(f64 *total, i64 *words, i32 chunks) {
  __shared__ f64 warps[FW_WORDS / 32];
  const int k = threadIdx.x;
  words += (i64)blockIdx.x * chunks * FW_WORDS + k;
  i64 count = 0;
  f64 special = 0;
#pragma unroll 16
  for (i32 chunk = 0; chunk < chunks; chunk++) {
    count += words[chunk * FW_WORDS];
    special += __longlong_as_double(words[chunk * FW_WORDS]);
  }
  for (i32 chunk = 0; chunk < chunks; chunk++) words[chunk * FW_WORDS] = 0;
  const f64 x = fw_warp_sum(k == FW_WORDS - 1 ? special : ldexp((f64)count, 32 * k - 1075));
  if (k % 32 == 0) warps[k / 32] = x;
  __syncthreads();
  if (k == 0) total[blockIdx.x] = warps[0] + warps[1] + warps[2];
}
