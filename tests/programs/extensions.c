/* Uses extensions validly, or plants a mistake: extensions SCENARIO. It exits with 1 on a wrong result.
 * It declares the functions itself, as the system's headers may have another revision. */
#include "setup.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d\n", __LINE__), exit(1)))
/* Every argument is passed as a word, so no prototype is needed. */
#define CALL(name, ...) call(#name, (size_t[20]){__VA_ARGS__})
#define W(pointer) ((size_t)(pointer))
#define OK(name, ...) REQUIRE((cl_int)CALL(name, __VA_ARGS__) == CL_SUCCESS)
#define RECORD(name, commands, ...)                                                                          \
    REQUIRE((cl_int)(has_properties() ? CALL(name, commands, 0, 0, __VA_ARGS__)                              \
                                      : CALL(name, commands, 0, __VA_ARGS__)) == CL_SUCCESS)

enum { ITEMS = 64, BYTES = ITEMS * sizeof(int) };
enum { INDIRECT_SHARED_ACCESS = 0x4202, PRIVATE_ADDRESS = 0x5000, DEVICE_ADDRESS, DEVICE_POINTERS };
static size_t items = ITEMS;
static int data[ITEMS];

static size_t call(const char *name, const size_t *a)
{
    size_t (*function)() = clGetExtensionFunctionAddressForPlatform(platform, name);
    REQUIRE(function);
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
                    a[14], a[15]);
}

static int has_properties(void)
{
    cl_name_version has[256] = {{0, ""}};
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof has, has, NULL);
    for (int i = 0; i < 256; i++)
        if (!strcmp(has[i].name, "cl_khr_command_buffer")) return has[i].version >= CL_MAKE_VERSION(0, 9, 5);
    return 0;
}

static void build(const char *source)
{
    build_program(source);
    create_kernel("k");
}

static void launch(void)
{
    REQUIRE(!clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static int *shared(size_t size) { return (int *)CALL(clSharedMemAllocINTEL, W(context), W(device), 0, size); }

static int *on_device(size_t size)
{
    return (int *)CALL(clDeviceMemAllocINTEL, W(context), W(device), 0, size);
}

static void usm(void)
{
    int *in = (int *)CALL(clHostMemAllocINTEL, W(context), 0, BYTES), *out = on_device(2 * BYTES), seven = 7;
    build(
        "kernel void k(global int *out, global int *in) { int g = get_global_id(0); out[g - 32] += in[g]; }");
    OK(clEnqueueMemsetINTEL, W(queue), W(out), 0, BYTES);
    OK(clEnqueueMemFillINTEL, W(queue), W(out + ITEMS), W(&seven), sizeof seven, BYTES);
    OK(clSetKernelArgMemPointerINTEL, W(kernel), 0, W(out + ITEMS + 32));
    OK(clSetKernelArgMemPointerINTEL, W(kernel), 1, W(in));
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < ITEMS; i++) in[i] = i * round;
        launch();
        clFinish(queue);
    }
    OK(clEnqueueMigrateMemINTEL, W(queue), W(out), BYTES, CL_MIGRATE_MEM_OBJECT_HOST);
    OK(clEnqueueMemcpyINTEL, W(queue), CL_TRUE, W(data), W(out + ITEMS), BYTES);
    REQUIRE(data[5] == 22);
    OK(clMemFreeINTEL, W(context), W(in));
    OK(clMemBlockingFreeINTEL, W(context), W(out));
}

static void usm_links(void)
{
    int **table = (int **)shared(sizeof *table), *target = shared(2 * BYTES);
    cl_bool yes = CL_TRUE;
    build("kernel void k(global ulong *table) { ((global int *)table[0])[get_global_id(0)] += 3; }");
    memset(target, 0, 2 * BYTES);
    table[0] = target + ITEMS;
    REQUIRE(!clSetKernelExecInfo(kernel, INDIRECT_SHARED_ACCESS, sizeof yes, &yes));
    OK(clSetKernelArgMemPointerINTEL, W(kernel), 0, W(table));
    for (int round = 0; round < 2; round++) launch(), clFinish(queue);
    OK(clEnqueueMemcpyINTEL, W(queue), CL_TRUE, W(data), W(target + ITEMS), BYTES);
    REQUIRE(data[5] == 6);
}

static void usm_far_index(void)
{
    int *values = on_device(BYTES), *indices = shared(BYTES);
    build("kernel void k(global int *a, global int *i) { a[i[get_global_id(0)]] = 1; }");
    for (int i = 0; i < ITEMS; i++) indices[i] = i == 9 ? 1 << 30 : i;
    OK(clSetKernelArgMemPointerINTEL, W(kernel), 0, W(values));
    OK(clSetKernelArgMemPointerINTEL, W(kernel), 1, W(indices));
    launch();
    clFinish(queue);
}

static void device_address(void)
{
    cl_mem_properties properties[] = {PRIVATE_ADDRESS, CL_TRUE, 0};
    cl_mem target =
        clCreateBufferWithProperties(context, properties, CL_MEM_COPY_HOST_PTR, BYTES, data, NULL);
    cl_ulong address = 0;
    REQUIRE(!clGetMemObjectInfo(target, DEVICE_ADDRESS, sizeof address, &address, NULL));
    cl_mem table = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof address, &address, NULL);
    build("kernel void k(global int *a, global ulong *table) { a[0] = 4; ((global int *)table[0])[1] = 5; }");
    OK(clSetKernelArgDevicePointerEXT, W(kernel), 0, address + 8);
    clSetKernelArg(kernel, 1, sizeof table, &table);
    REQUIRE(!clSetKernelExecInfo(kernel, DEVICE_POINTERS, sizeof address, &address));
    items = 1;
    launch();
    clEnqueueReadBuffer(queue, target, CL_TRUE, 0, BYTES, data, 0, NULL, NULL);
    REQUIRE(data[1] == 5 && data[2] == 4);
}

static void run_commands(int index)
{
    cl_mem a = clCreateBuffer(context, 0, BYTES, NULL, NULL),
           b = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    size_t commands = CALL(clCreateCommandBufferKHR, 1, W(&queue));
    cl_uint filled, first, second;
    int seven = 7;
    build("kernel void k(global int *a, int step, int at) { a[get_global_id(0) + at] += step; }");
    RECORD(clCommandFillBufferKHR, commands, W(a), W(&seven), sizeof seven, 0, BYTES, 0, 0, W(&filled));
    clSetKernelArg(kernel, 0, sizeof a, &a);
    clSetKernelArg(kernel, 1, sizeof(int), &(int){1});
    clSetKernelArg(kernel, 2, sizeof(int), &(int){0});
    OK(clCommandNDRangeKernelKHR, commands, 0, 0, W(kernel), 1, 0, W(&items), 0, 1, W(&filled), W(&first));
    clSetKernelArg(kernel, 2, sizeof index, &index);
    OK(clCommandNDRangeKernelKHR, commands, 0, 0, W(kernel), 1, 0, W(&items), 0, 1, W(&first), W(&second));
    RECORD(clCommandCopyBufferKHR, commands, W(a), W(b), 0, 0, BYTES, 1, W(&second));
    OK(clFinalizeCommandBufferKHR, commands);
    for (int round = 0; round < 2; round++) {
        cl_event done;
        OK(clEnqueueCommandBufferKHR, 0, 0, commands, 0, 0, W(&done));
        clEnqueueReadBuffer(queue, b, CL_TRUE, 0, BYTES, data, 1, &done, NULL);
        clFinish(queue);
    }
    REQUIRE(data[5] == 9);
    OK(clReleaseCommandBufferKHR, commands);
}

static void commands(void) { run_commands(0); }

static void commands_far_index(void) { run_commands(1 << 30); }

/* PoCL 3.1 crashes on a rectangle that is copied from a sub-buffer. */
static void commands_rect(void)
{
    cl_mem whole = clCreateBuffer(context, 0, 65536, NULL, NULL),
           to = clCreateBuffer(context, 0, 256, NULL, NULL);
    cl_mem part =
        clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4096, 256}, NULL);
    size_t commands = CALL(clCreateCommandBufferKHR, 1, W(&queue)), origin[3] = {0}, region[3] = {16, 16, 1};
    cl_uint filled;
    RECORD(clCommandFillBufferKHR, commands, W(whole), W(data), 4, 0, 65536, 0, 0, W(&filled));
    RECORD(clCommandCopyBufferRectKHR, commands, W(part), W(to), W(origin), W(origin), W(region), 0, 0, 0, 0,
           1, W(&filled));
    OK(clFinalizeCommandBufferKHR, commands);
    OK(clEnqueueCommandBufferKHR, 0, 0, commands);
    clFinish(queue);
}

/* The rest need tests/simulated/extensions.c. */
static void usm_odd_copy(void)
{
    usm();
    int *to = on_device(BYTES);
    OK(clEnqueueMemcpyINTEL, W(queue), CL_TRUE, W(to) + 1, W(data), 13);
}

static void unknown_crash(void) { CALL(clCrashSIMULATED, W(queue)); }

static void unknown_handle(void)
{
    clReleaseMemObject(clCreateBuffer(context, 0, BYTES, NULL, NULL));
    cl_mem foreign = (cl_mem)CALL(clCreateBufferSIMULATED, W(context), BYTES);
    build("kernel void k(global int *a) { a[get_global_id(0)] = 1; }");
    clSetKernelArg(kernel, 0, sizeof foreign, &foreign);
    launch();
    clReleaseMemObject(foreign);
    clFinish(queue);
}

int main(int argc, char **argv)
{
    create_context();
    create_queue();
#define SCENARIO(name)                                                                                       \
    if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0
    SCENARIO(usm);
    SCENARIO(usm_links);
    SCENARIO(usm_far_index);
    SCENARIO(device_address);
    SCENARIO(commands);
    SCENARIO(commands_far_index);
    SCENARIO(commands_rect);
    SCENARIO(usm_odd_copy);
    SCENARIO(unknown_crash);
    SCENARIO(unknown_handle);
    return 2;
}
