#include <cmath>
#include <cstdio>
#include <sycl/sycl.hpp>

typedef int i32; typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
typedef float f32; typedef double f64;
template <class T> struct alignas(2 * sizeof(T)) fw_two { T x, y; };
template <class T> struct alignas(4 * sizeof(T)) fw_four { T x, y, z, w; };
typedef fw_two<f64> f64x2; typedef fw_two<f32> f32x2; typedef fw_four<f32> f32x4;
typedef fw_two<i32> i32x2; typedef fw_four<i32> i32x4;

#define fw_fma sycl::fma
#define fw_math(name) sycl::name
#define fw_bits_as_f64(x) sycl::bit_cast<f64>((i64)(x))
#define fw_bits_as_i64 sycl::bit_cast<i64>
#define fw_bits_as_f32 sycl::bit_cast<f32>
#define fw_bits_as_i32 sycl::bit_cast<i32>

#define FW_GLOBAL
#define FW_LOCAL
#define FW_ITEM sycl::nd_item<1>
#define fw_local_id(item) (i32)item.get_local_id(0)
#define fw_group_id(item) (i32)item.get_group(0)
#define fw_barrier(item) sycl::group_barrier(item.get_group())
#define fw_atomic_add(word, x)                                                \
  sycl::atomic_ref<i64, sycl::memory_order::relaxed, sycl::memory_scope::device, \
                   sycl::access::address_space::global_space>(*(word)).fetch_add(x)

/* No exception may reach Python, so a launch that fails gives no event. */
template <class Commands> static sycl::event *fw_submit(sycl::queue *queue, char *error, Commands commands) {
  try {
    return new sycl::event(queue->submit(commands));
  } catch (const std::exception &failure) {
    snprintf(error, 2000, "%s", failure.what());
    return nullptr;
  }
}
