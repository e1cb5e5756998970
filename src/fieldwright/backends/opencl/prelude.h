#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL FP_CONTRACT OFF

typedef int i32; typedef uint u32; typedef long i64; typedef ulong u64;
typedef float f32; typedef double f64;
typedef double2 f64x2; typedef float2 f32x2; typedef float4 f32x4;
typedef int2 i32x2; typedef int4 i32x4;

#define fw_fma fma
#define fw_math(name) name
#define fw_bits_as_f64(x) as_double((i64)(x))
#define fw_bits_as_i64 as_long
#define fw_bits_as_f32 as_float
#define fw_bits_as_i32 as_int

#define FW_GLOBAL __global
#define FW_LOCAL __local
#define FW_ITEM int /* OpenCL needs no handle on the work-item. */
#define fw_local_id(item) (i32)get_local_id(0)
#define fw_group_id(item) (i32)get_group_id(0)
#define fw_barrier(item) barrier(CLK_LOCAL_MEM_FENCE)
#define fw_atomic_add(word, x) atom_add(word, (i64)(x))
