/* kernsmith's runtime: runs the modules that `kernsmith gen` makes on a Vulkan device.
 *
 * A pointer that you pass is null, which gives KS_INVALID unless its function says otherwise, or points to all that it
 * stands for. An array of no elements may be null. Texts are UTF-8, and end in a zero. A call keeps none of your memory.
 * A call that makes an object leaves null in its place if it fails. Each object has a function that frees it, once, and
 * that accepts null.
 *
 * This file is generated from the library's source.
 */

#ifndef KERNSMITH_H
#define KERNSMITH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The size of an axis that differs from run to run.
#define KS_FREE -1

// How a call went. After any but KS_OK, ks_error_message() says what is wrong, and the objects stay usable.
typedef enum {
  KS_OK = 0,
  // A null pointer, a short buffer, a wrong name, type or shape, or a damaged module.
  KS_INVALID = 1,
  // The device, or this version of the library, cannot run the module.
  KS_UNSUPPORTED = 2,
  // The work is past a limit of kernsmith's or of the device's.
  KS_LIMIT = 3,
  // A file could not be read.
  KS_IO = 4,
  // There is no Vulkan loader, or no device that fits.
  KS_NO_DEVICE = 5,
  // The driver reported a failure, such as a lost device or no memory.
  KS_DEVICE = 6,
  // A kernel met a value that it cannot use, such as an index out of range.
  KS_DATA = 7,
  // The host has too little memory.
  KS_OUT_OF_MEMORY = 8,
  // The process was forked from one that had opened a device.
  KS_FORKED = 9,
  // A bug in kernsmith.
  KS_INTERNAL = 10,
} ks_status;

// A Vulkan device that kernsmith has opened. Threads may share it, and its runners share equal weights.
typedef struct ks_device ks_device;

// A `.ksm` file, read and checked. Threads may share it.
typedef struct ks_module ks_module;

// A module on a device. One thread at a time may use it.
typedef struct ks_runner ks_runner;

// The type of a tensor's elements. The numbers are those of ONNX's TensorProto.DataType.
typedef uint32_t ks_type;

// An input or an output.
typedef struct {
  const char *name;
  ks_type type;
  // False for an output whose number of axes differs from run to run. Its `rank` is then 0.
  bool has_rank;
  size_t rank;
  // Each axis's size, or KS_FREE.
  const int64_t *shape;
  // Each free axis's name, such as "batch" or "2 * seq". Other axes, and those with no name, have "".
  const char *const *dim_names;
} ks_port;

// One of a module's functions.
typedef struct {
  const char *name;
  const ks_port *inputs;
  size_t input_count;
  const ks_port *outputs;
  size_t output_count;
} ks_function;

// A named tensor in host memory, with its elements in row-major order.
typedef struct {
  const char *name;
  ks_type type;
  size_t rank;
  const int64_t *shape;
  const void *data;
  // The bytes at `data`. An input may have more than its shape needs.
  size_t size;
} ks_tensor;

// Of a port whose type is known only once it has run.
#define KS_UNKNOWN_TYPE 0

#define KS_F32 1

#define KS_U8 2

#define KS_I8 3

#define KS_U16 4

#define KS_I16 5

#define KS_I32 6

#define KS_I64 7

// One byte, 0 or 1.
#define KS_BOOL 9

#define KS_F16 10

#define KS_F64 11

#define KS_U32 12

#define KS_U64 13

#define KS_BF16 16

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The bytes of one element, or 0 for a number that is no type.
size_t ks_type_size(ks_type type);

// Why this thread's last call that gives a status failed, or else "". It lasts until the thread's next such call.
const char *ks_error_message(void);

// The library's version, such as "0.1.0".
const char *ks_version(void);

// Reads a module. Its file may be changed or deleted afterwards.
ks_status ks_module_open(const char *path, ks_module **module);

// Reads a module from memory, which it copies.
ks_status ks_module_from_bytes(const void *bytes, size_t size, ks_module **module);

// Lists a module's functions. The list lasts as long as the module.
ks_status ks_module_functions(const ks_module *module, const ks_function **functions, size_t *count);

// What was loaded from it stays usable.
void ks_module_free(ks_module *module);

// Opens the device that has this number, or this text in its name. If `choice` is null, it opens the best one.
ks_status ks_device_open(const char *choice, ks_device **device);

// The device's name, which lasts as long as it does. For null, "".
const char *ks_device_name(const ks_device *device);

// Its runners stay usable.
void ks_device_free(ks_device *device);

// Uploads a module's weights to a device.
ks_status ks_runner_load(const ks_device *device, const ks_module *module, ks_runner **runner);

// Runs a function, and waits for it. If `function` is null, it runs the one that takes these inputs.
//
// Free sizes are taken from the inputs' shapes. The outputs of the run before may be among the inputs.
ks_status ks_runner_run(ks_runner *runner, const char *function, const ks_tensor *inputs, size_t input_count);

// Describes an output of the last run. What `output` points to lasts until the runner's next run has ended.
ks_status ks_runner_output(const ks_runner *runner, const char *name, ks_tensor *output);

// Copies an output of the last run into a buffer of `size` bytes. One that is too short is left as it was.
ks_status ks_runner_copy_output(const ks_runner *runner, const char *name, void *buffer, size_t size);

// Starts the random numbers of later runs from `seed`.
ks_status ks_runner_set_seed(ks_runner *runner, uint64_t seed);

// Its outputs go with it.
void ks_runner_free(ks_runner *runner);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KERNSMITH_H */
