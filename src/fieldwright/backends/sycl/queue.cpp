/* The queue and its memory, for ctypes. A function that fails leaves its reason in `error`. */
#include <cstdio>
#include <sycl/sycl.hpp>

#define FW_GUARDED(statements) \
  try { statements; } catch (const std::exception &failure) { snprintf(error, 2000, "%s", failure.what()); }

extern "C" {

/* The ranks of a node take turns among the devices that are like the default one. */
sycl::queue *fw_open(char *error, size_t turn, char *about, long long *facts) {
  using namespace sycl::info;
  FW_GUARDED(
    const sycl::device best{sycl::aspect_selector(
        std::vector{sycl::aspect::fp64, sycl::aspect::atomic64, sycl::aspect::usm_device_allocations})};
    std::vector<sycl::device> alike;
    for (const auto &other : best.get_platform().get_devices())
      if (other.get_info<device::name>() == best.get_info<device::name>()) alike.push_back(other);
    const sycl::device chosen = alike[turn % alike.size()];
    snprintf(about, 2000, "%s", chosen.get_info<device::name>().c_str());
    facts[0] = chosen.is_gpu();
    facts[1] = chosen.get_info<device::max_work_group_size>();
    facts[2] = chosen.get_info<device::max_compute_units>();
    return new sycl::queue(
        chosen, sycl::property_list{sycl::property::queue::in_order(), sycl::property::queue::enable_profiling()}))
  return nullptr;
}

void *fw_allocate(char *error, sycl::queue *queue, size_t size) {
  FW_GUARDED(
    void *memory = sycl::aligned_alloc_device(256, (size + 255) / 256 * 256, *queue);
    if (memory) queue->memset(memory, 0, size);
    return memory)
  return nullptr;
}

/* Kernels that use the memory may still be in the queue. */
void fw_free(char *error, sycl::queue *queue, void *memory) {
  FW_GUARDED(queue->wait(); sycl::free(memory, *queue))
}

void fw_copy(char *error, sycl::queue *queue, void *to, const void *from, size_t size) {
  FW_GUARDED(queue->memcpy(to, from, size).wait_and_throw())
}

double fw_seconds(char *error, sycl::event *event) {
  using namespace sycl::info::event_profiling;
  const std::unique_ptr<sycl::event> owned(event);
  FW_GUARDED(
    event->wait_and_throw();
    return 1e-9 * (event->get_profiling_info<command_end>() - event->get_profiling_info<command_start>()))
  return 0;
}
}
