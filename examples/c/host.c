// Lists a module's ports, and runs it on host memory.
//
//     cc host.c $(pkg-config --cflags --libs kernsmith) -o host && ./host ../embed/model.ksm

#include <kernsmith.h>
#include <stdio.h>

static void print_ports(const char *kind, const ks_port *ports, size_t count) {
    for (const ks_port *port = ports; port < ports + count; port++) {
        printf("  %s %s, of type %u:", kind, port->name, port->type);
        for (size_t axis = 0; axis < port->rank; axis++) {
            if (port->shape[axis] == KS_FREE) {
                printf(" %s", port->dim_names[axis]);
            } else {
                printf(" %lld", (long long)port->shape[axis]);
            }
        }
        printf("\n");
    }
}

static ks_status print_functions(const ks_module *module) {
    const ks_function *functions = NULL;
    size_t count = 0;
    ks_status status = ks_module_functions(module, &functions, &count);
    for (size_t index = 0; index < count; index++) {
        printf("function %s\n", functions[index].name);
        print_ports("input", functions[index].inputs, functions[index].input_count);
        print_ports("output", functions[index].outputs, functions[index].output_count);
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: host MODULE\n");
        return 2;
    }
    const int64_t shape[] = {4};
    const float x[] = {1.0f, -1.0f, 0.5f, 2.0f};
    const ks_tensor input = {.name = "x", .type = KS_F32, .rank = 1, .shape = shape, .data = x, .size = sizeof x};
    float y[4];

    ks_module *module = NULL;
    ks_device *device = NULL;
    ks_runner *runner = NULL;
    bool has_failed = ks_module_open(argv[1], &module)
        || print_functions(module)
        || ks_device_open(NULL, &device)
        || ks_runner_load(device, module, &runner)
        || ks_runner_run(runner, NULL, &input, 1)
        || ks_runner_copy_output(runner, "y", y, sizeof y);
    if (has_failed) {
        fprintf(stderr, "error: %s\n", ks_error_message());
    } else {
        printf("y = %g %g %g %g\n", y[0], y[1], y[2], y[3]);
    }

    ks_runner_free(runner);
    ks_device_free(device);
    ks_module_free(module);
    return has_failed;
}
