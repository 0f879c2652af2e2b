/* Records kernsmith's modules into your own Vulkan command buffers. What kernsmith.h says of pointers holds here too.
 *
 * This file is generated from the library's source.
 */

#ifndef KERNSMITH_VULKAN_H
#define KERNSMITH_VULKAN_H

#include <vulkan/vulkan_core.h>
#include "kernsmith.h"

// A module on your device. It owns its weights, scratch memory and pipelines. One thread at a time may use it.
typedef struct ks_embedded ks_embedded;

// What some modules need of a logical device that you are about to create. One thread at a time may use it.
typedef struct ks_embedding ks_embedding;

// Is lent the device extensions to enable, and a chain with just the features to enable, to which it may add.
typedef void (*ks_needs_callback)(void *user_data,
                                  const char *const *extensions,
                                  uint32_t extension_count,
                                  VkPhysicalDeviceFeatures2 *features);

// Where an input or an output lies.
typedef struct {
  const char *name;
  VkBuffer buffer;
  uint64_t offset;
  // The bytes from `offset` that belong to it. There may be more than its shape needs.
  uint64_t size;
} ks_range;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Describes one of your instance's devices. `api_version` is the one that you created the instance with: 1.1 or later.
//
// The instance must outlast this, and every module that it loads.
ks_status ks_embedding_new(PFN_vkGetInstanceProcAddr get_instance_proc_addr,
                           VkInstance instance,
                           uint32_t api_version,
                           VkPhysicalDevice physical_device,
                           ks_embedding **embedding);

// Adds a module's needs. It fails if the device cannot run the module.
ks_status ks_embedding_require(ks_embedding *embedding, const ks_module *module);

// Calls `callback` once with the needs so far, for it to create your device. It must return, and not throw or jump.
ks_status ks_embedding_with_needs(const ks_embedding *embedding, ks_needs_callback callback, void *user_data);

// Uploads a module's weights through `queue`, which no other thread may use meanwhile.
//
// The device has what was required for the module, and must outlast the result.
ks_status ks_embedding_load(const ks_embedding *embedding,
                            const ks_module *module,
                            VkDevice device,
                            uint32_t queue_family,
                            VkQueue queue,
                            ks_embedded **embedded);

// What it has loaded stays usable.
void ks_embedding_free(ks_embedding *embedding);

// The ports of what ks_embedded_record() takes this name for, with no size free. They last until it is forgotten.
ks_status ks_embedded_signature(ks_embedded *embedded, const char *function, const ks_function **signature);

// Records one run of a function. One with free sizes is named with them, as in "batch=2,seq=16".
//
// Inputs are read and outputs written by transfers, so their buffers need that usage, and you owe barriers against the
// transfer stage before and after. All runs of one module go to one queue. The first record of a name builds its
// pipelines, and may submit to the queue that it was loaded with. Recording changes the bound compute pipeline,
// descriptor set 0 and the push constants.
ks_status ks_embedded_record(ks_embedded *embedded,
                             VkCommandBuffer commands,
                             const char *function,
                             const ks_range *inputs,
                             size_t input_count,
                             const ks_range *outputs,
                             size_t output_count);

// Gives KS_DATA if a kernel met a fault in the function's last run. Every submitted run of it must have ended.
ks_status ks_embedded_check(ks_embedded *embedded, const char *function);

// Starts the random numbers of later runs from `seed`. Every submitted run must have ended.
ks_status ks_embedded_set_seed(ks_embedded *embedded, uint64_t seed);

// Frees what the names so far hold. None of the command buffers that were recorded with them may run again.
ks_status ks_embedded_forget_recordings(ks_embedded *embedded);

// Every submitted run must have ended.
void ks_embedded_free(ks_embedded *embedded);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KERNSMITH_VULKAN_H */
