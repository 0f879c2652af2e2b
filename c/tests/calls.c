// Free sizes and bad input. It takes the module of lookup.json, and prints nothing.

#include <errno.h>
#include <kernsmith_vulkan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == KS_OK && !*ks_error_message())
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(ks_error_message(), words))

static void check(bool holds, const char *text, int line) {
    if (!holds) {
        fprintf(stderr, "calls.c:%d: %s fails; the message is \"%s\"\n", line, text, ks_error_message());
        exit(1);
    }
}

// These take the place of glibc's, to count the blocks that this thread holds.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t), __libc_free(void *);
static __thread long blocks;

void *malloc(size_t size) {
    blocks++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    blocks++;
    return __libc_calloc(count, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    blocks++;
    *block = __libc_memalign(alignment, size);
    return *block ? 0 : ENOMEM;
}

void free(void *block) {
    blocks -= block != NULL;
    __libc_free(block);
}

static const int64_t IDS[] = {0, 1, 2, 1, 99};

static ks_tensor ids(const int64_t *count) {
    ks_tensor tensor = {"ids", KS_I64, 1, count, IDS, sizeof IDS};
    return tensor;
}

static void list_free_sizes(const ks_module *module) {
    const ks_function *functions;
    size_t count;
    OK(ks_module_functions(module, &functions, &count));
    CHECK(count == 1 && functions->input_count == 1 && functions->output_count == 1);
    const ks_port *next = functions->outputs;
    CHECK(!strcmp(next->name, "next") && next->type == KS_I64 && ks_type_size(next->type) == 8);
    CHECK(next->has_rank && next->rank == 1 && next->shape[0] == KS_FREE && !strcmp(next->dim_names[0], "n"));
}

static void feed_an_output_back(ks_runner *runner, int64_t count) {
    ks_tensor tensor = ids(&count);
    OK(ks_runner_run(runner, NULL, &tensor, 1));
    OK(ks_runner_output(runner, "next", &tensor));
    CHECK(tensor.rank == 1 && tensor.shape[0] == count && tensor.size == (size_t)count * 8);
    tensor.name = "ids";
    OK(ks_runner_run(runner, NULL, &tensor, 1));
    int64_t next[4];
    OK(ks_runner_copy_output(runner, "next", next, sizeof next));
    for (int64_t index = 0; index < count; index++) CHECK(next[index] == (IDS[index] + 2) % 3);
}

static void open_damaged_modules(const char *path) {
    static char bytes[1 << 20];
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    ks_module *module;
    OK(ks_module_from_bytes(bytes, size, &module));
    ks_module_free(module);
    for (size_t at = 0; at < size; at += 1 + at / 2) {
        CHECK(ks_module_from_bytes(bytes, at, &module) != KS_OK && !module && *ks_error_message());
        bytes[at] ^= 0x55;
        CHECK(ks_module_from_bytes(bytes, size, &module) != KS_OK && !module && *ks_error_message());
        bytes[at] ^= 0x55;
    }
    FAILS(ks_module_open("absent.ksm", &module), KS_IO, "absent.ksm");
    FAILS(ks_module_open("\xff", &module), KS_INVALID, "UTF-8");
    FAILS(ks_module_from_bytes("{}", 2, &module), KS_INVALID, "kernsmith gen");
}

static void pass_nulls(const char *path, const ks_module *module, const ks_device *device, ks_runner *runner) {
    ks_module *no_module;
    ks_runner *no_runner;
    ks_embedding *embedding;
    ks_embedded *embedded;
    size_t count;
    ks_tensor tensor;
    FAILS(ks_module_open(NULL, &no_module), KS_INVALID, "`path` is null");
    FAILS(ks_module_open(path, NULL), KS_INVALID, "`module` is null");
    FAILS(ks_module_from_bytes(NULL, 9, &no_module), KS_INVALID, "`bytes` is null");
    FAILS(ks_module_functions(module, NULL, &count), KS_INVALID, "`functions` is null");
    FAILS(ks_device_open(NULL, NULL), KS_INVALID, "`device` is null");
    FAILS(ks_runner_load(NULL, module, &no_runner), KS_INVALID, "`device` is null");
    FAILS(ks_runner_load(device, NULL, &no_runner), KS_INVALID, "`module` is null");
    FAILS(ks_runner_run(NULL, NULL, NULL, 0), KS_INVALID, "`runner` is null");
    FAILS(ks_runner_run(runner, NULL, NULL, 1), KS_INVALID, "`inputs` is null");
    FAILS(ks_runner_output(runner, NULL, &tensor), KS_INVALID, "`name` is null");
    FAILS(ks_runner_set_seed(NULL, 1), KS_INVALID, "`runner` is null");
    FAILS(ks_embedding_new(NULL, NULL, VK_API_VERSION_1_1, NULL, &embedding), KS_INVALID, "`get_instance_proc_addr`");
    FAILS(ks_embedding_require(NULL, module), KS_INVALID, "`embedding` is null");
    FAILS(ks_embedding_with_needs(NULL, NULL, NULL), KS_INVALID, "`embedding` is null");
    FAILS(ks_embedding_load(NULL, module, NULL, 0, NULL, &embedded), KS_INVALID, "`embedding` is null");
    FAILS(ks_embedded_record(NULL, NULL, "main", NULL, 0, NULL, 0), KS_INVALID, "`embedded` is null");
    FAILS(ks_embedded_check(NULL, "main"), KS_INVALID, "`embedded` is null");
    ks_module_free(no_module);
    ks_runner_free(no_runner);
    ks_embedding_free(embedding);
    ks_embedded_free(embedded);
    ks_device_free(NULL);
    CHECK(strstr(ks_error_message(), "`embedded`") && !*ks_device_name(NULL));
}

static void pass_wrong_tensors(ks_runner *runner) {
    const int64_t four = 4, five = 5, six = 6, negative = -1;
    ks_tensor tensor = ids(&six);
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "takes 48 bytes, but its buffer has 40");
    FAILS(ks_runner_output(runner, "next", &tensor), KS_INVALID, "until a run succeeds");
    tensor = ids(&negative);
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "negative");
    tensor = ids(NULL);
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "`shape` is null");
    tensor = ids(&five);
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_DATA, "Gather");
    FAILS(ks_runner_run(runner, "other", &tensor, 1), KS_INVALID, "other");
    FAILS(ks_runner_run(runner, NULL, NULL, 0), KS_INVALID, "ids");
    tensor.type = 8;
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "type 8");
    tensor.type = KS_I32;
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "i64");
    tensor.data = NULL;
    FAILS(ks_runner_run(runner, NULL, &tensor, 1), KS_INVALID, "`data` is null");

    tensor = ids(&four);
    int64_t next[3] = {7, 7, 7};
    OK(ks_runner_run(runner, NULL, &tensor, 1));
    FAILS(ks_runner_copy_output(runner, "next", next, sizeof next), KS_INVALID, "takes 32 bytes");
    FAILS(ks_runner_copy_output(runner, "next", NULL, 32), KS_INVALID, "`buffer` is null");
    FAILS(ks_runner_copy_output(runner, "last", next, sizeof next), KS_INVALID, "[\"next\"]");
    CHECK(next[0] == 7);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && *ks_version());
    ks_module *module;
    ks_device *device;
    ks_runner *runner;
    FAILS(ks_device_open("abacus", &device), KS_NO_DEVICE, "abacus");
    OK(ks_module_open(argv[1], &module));
    OK(ks_device_open(NULL, &device));
    OK(ks_runner_load(device, module, &runner));
    list_free_sizes(module);
    for (int64_t count = 0; count <= 4; count += 2) feed_an_output_back(runner, count);
    pass_wrong_tensors(runner);

    // The first round makes what is made only once.
    long held[2];
    for (int round = 0; round < 2; round++) {
        open_damaged_modules(argv[1]);
        pass_nulls(argv[1], module, device, runner);
        held[round] = blocks;
    }
    CHECK(held[1] == held[0]);

    ks_module_free(module);
    ks_device_free(device);
    feed_an_output_back(runner, 4);
    ks_runner_free(runner);
    return 0;
}
