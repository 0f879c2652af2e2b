// Records a module into a program's own command buffer, over its own device and buffer.
//
//     cc record.c $(pkg-config --cflags --libs kernsmith vulkan) -o record && ./record ../embed/model.ksm

#include <kernsmith_vulkan.h>
#include <stdio.h>
#include <stdlib.h>

#define API_VERSION VK_API_VERSION_1_1

static const float X[] = {1.0f, -1.0f, 0.5f, 2.0f};

// The Vulkan objects that a program would have anyway.
typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    uint32_t family;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkBuffer buffer;
    VkDeviceMemory memory;
} Gpu;

static void ks(ks_status status) {
    if (status != KS_OK) {
        fprintf(stderr, "error: %s\n", ks_error_message());
        exit(1);
    }
}

static void vk(VkResult result) {
    if (result < VK_SUCCESS) {
        fprintf(stderr, "error: Vulkan gave %d\n", result);
        exit(1);
    }
}

static void find_device(Gpu *gpu) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = API_VERSION};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    vk(vkCreateInstance(&info, NULL, &gpu->instance));
    uint32_t count = 1;
    vk(vkEnumeratePhysicalDevices(gpu->instance, &count, &gpu->physical));
    vk(count ? VK_SUCCESS : VK_ERROR_INITIALIZATION_FAILED);

    VkQueueFamilyProperties families[16];
    count = sizeof families / sizeof *families;
    vkGetPhysicalDeviceQueueFamilyProperties(gpu->physical, &count, families);
    while (gpu->family + 1 < count && !(families[gpu->family].queueFlags & VK_QUEUE_COMPUTE_BIT)) gpu->family++;
}

// kernsmith says what the device must have.
static void create_device(void *user_data, const char *const *extensions, uint32_t count,
                          VkPhysicalDeviceFeatures2 *features) {
    Gpu *gpu = user_data;
    const float priority = 1.0f;
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = gpu->family,
        .queueCount = 1,
        .pQueuePriorities = &priority,
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = features,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = count,
        .ppEnabledExtensionNames = extensions,
    };
    vk(vkCreateDevice(gpu->physical, &info, NULL, &gpu->device));
    vkGetDeviceQueue(gpu->device, gpu->family, 0, &gpu->queue);
}

// It holds the input, and then the output.
static void create_buffer(Gpu *gpu) {
    VkBufferCreateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = 2 * sizeof X,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    vk(vkCreateBuffer(gpu->device, &buffer, NULL, &gpu->buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu->device, gpu->buffer, &needs);
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(gpu->physical, &offered);

    // Vulkan promises each such buffer a type like this.
    const VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & mappable) != mappable) type++;
    VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
        .memoryTypeIndex = type,
    };
    vk(vkAllocateMemory(gpu->device, &memory, NULL, &gpu->memory));
    vk(vkBindBufferMemory(gpu->device, gpu->buffer, gpu->memory, 0));
}

static void begin_commands(Gpu *gpu) {
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = gpu->family};
    vk(vkCreateCommandPool(gpu->device, &pool, NULL, &gpu->pool));
    VkCommandBufferAllocateInfo commands = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = gpu->pool,
        .commandBufferCount = 1,
    };
    vk(vkAllocateCommandBuffers(gpu->device, &commands, &gpu->commands));
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    vk(vkBeginCommandBuffer(gpu->commands, &begin));
}

// Makes what transfers have written visible to `stage`.
static void follow_transfers(const Gpu *gpu, VkPipelineStageFlags stage, VkAccessFlags access) {
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
        .dstAccessMask = access,
    };
    vkCmdPipelineBarrier(gpu->commands, VK_PIPELINE_STAGE_TRANSFER_BIT, stage, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void run_commands(const Gpu *gpu) {
    vk(vkEndCommandBuffer(gpu->commands));
    VkSubmitInfo submit = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .commandBufferCount = 1,
        .pCommandBuffers = &gpu->commands,
    };
    vk(vkQueueSubmit(gpu->queue, 1, &submit, VK_NULL_HANDLE));
    vk(vkQueueWaitIdle(gpu->queue));
}

static void destroy(const Gpu *gpu) {
    vkDestroyCommandPool(gpu->device, gpu->pool, NULL);
    vkDestroyBuffer(gpu->device, gpu->buffer, NULL);
    vkFreeMemory(gpu->device, gpu->memory, NULL);
    vkDestroyDevice(gpu->device, NULL);
    vkDestroyInstance(gpu->instance, NULL);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: record MODULE\n");
        return 2;
    }
    ks_module *module;
    ks(ks_module_open(argv[1], &module));
    Gpu gpu = {0};
    find_device(&gpu);

    ks_embedding *embedding;
    ks(ks_embedding_new(vkGetInstanceProcAddr, gpu.instance, API_VERSION, gpu.physical, &embedding));
    ks(ks_embedding_require(embedding, module));
    ks(ks_embedding_with_needs(embedding, create_device, &gpu));
    ks_embedded *model;
    ks(ks_embedding_load(embedding, module, gpu.device, gpu.family, gpu.queue, &model));
    ks_embedding_free(embedding);
    ks_module_free(module);

    const ks_function *signature;
    ks(ks_embedded_signature(model, "main", &signature));
    create_buffer(&gpu);
    const ks_range x = {.name = signature->inputs[0].name, .buffer = gpu.buffer, .offset = 0, .size = sizeof X};
    const ks_range y = {.name = signature->outputs[0].name, .buffer = gpu.buffer, .offset = sizeof X, .size = sizeof X};

    // The program's own work makes the input, and it owes a barrier on each side of the function.
    begin_commands(&gpu);
    vkCmdUpdateBuffer(gpu.commands, gpu.buffer, x.offset, sizeof X, X);
    follow_transfers(&gpu, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT);
    ks(ks_embedded_record(model, gpu.commands, "main", &x, 1, &y, 1));
    follow_transfers(&gpu, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    run_commands(&gpu);
    ks(ks_embedded_check(model, "main"));

    void *mapped;
    vk(vkMapMemory(gpu.device, gpu.memory, y.offset, y.size, 0, &mapped));
    const float *values = mapped;
    printf("y = %g %g %g %g\n", values[0], values[1], values[2], values[3]);

    ks_embedded_free(model);
    destroy(&gpu);
    return 0;
}
