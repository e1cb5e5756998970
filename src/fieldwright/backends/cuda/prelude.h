#define fw_fma __fma_rn
#define fw_fmaf __fmaf_rn
#define fw_math(name) name
#define fw_bits_as_f64 __longlong_as_double
#define fw_bits_as_i64 __double_as_longlong

/* Packs are loaded and stored whole, in accesses of up to 16 bytes. */
typedef double1 f64x1; typedef double2 f64x2;
typedef float1 f32x1; typedef float2 f32x2; typedef float4 f32x4;
typedef int1 i32x1; typedef int2 i32x2; typedef int4 i32x4;

#define FW_WARP 0xffffffffu

__device__ __forceinline__ f64 fw_warp_sum(f64 x) {
  for (int distance = 16; distance; distance /= 2) x += __shfl_xor_sync(FW_WARP, x, distance);
  return x;
}

/* Only this warp ever touches `partial`. The atomic is there to spare it the wait for a load. */
__device__ __forceinline__ void fw_sum(f64 *partial, bool active, f64 x) {
  x = fw_warp_sum(active ? x : 0.0);
  if (threadIdx.x % 32 == 0) atomicAdd(partial, x);
}

/* The same where lanes add to different slots: one round for each slot among them. */
__device__ __forceinline__ void fw_keyed_sum(f64 *partial, i64 offset, bool active, f64 x) {
  for (u32 waiting = __ballot_sync(FW_WARP, active); waiting;) {
    const i64 chosen = __shfl_sync(FW_WARP, offset, __ffs(waiting) - 1);
    fw_sum(partial + chosen, active && offset == chosen, x);
    waiting &= ~__ballot_sync(FW_WARP, offset == chosen);
  }
}

/* One block of 1024 threads for each slot. The partial sums are left at zero. */
__device__ __forceinline__ void fw_total(f64 *total, f64 *partial, i32 chunks) {
  __shared__ f64 warps[32];
  f64 x = 0;
  partial += (i64)blockIdx.x * chunks;
  for (i32 chunk = threadIdx.x; chunk < chunks; chunk += 1024) x += partial[chunk];
  for (i32 chunk = threadIdx.x; chunk < chunks; chunk += 1024) partial[chunk] = 0;
  x = fw_warp_sum(x);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
  __syncthreads();
  x = fw_warp_sum(warps[threadIdx.x % 32]);
  if (threadIdx.x == 0) total[blockIdx.x] = x;
}
