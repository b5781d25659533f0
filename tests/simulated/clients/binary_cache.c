/* Loads a cached binary and builds it only if the driver says that it must. For the fault unbuilt_binary;
 * the twin of BinaryCache.java. */
#include "client.h"

static const char *source = "kernel void brighten(global uchar *image) { image[get_global_id(0)] += 16; }\n";

int main(void)
{
    struct client client = open_client();
    cl_program original = build_program(client, source);
    size_t size;
    CHECK(clGetProgramInfo(original, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(original, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    CHECK(clReleaseProgram(original));

    cl_int status;
    const unsigned char *saved = binary;
    cl_program cached =
        clCreateProgramWithBinary(client.context, 1, &client.device, &size, &saved, NULL, &status);
    CHECK(status);
    cl_uint count;
    if (clCreateKernelsInProgram(cached, 0, NULL, &count) == CL_INVALID_PROGRAM_EXECUTABLE) {
        CHECK(clBuildProgram(cached, 1, &client.device, "", NULL, NULL));
        CHECK(clCreateKernelsInProgram(cached, 0, NULL, &count));
    }
    printf("kernels in the cached program: %u\n", count);
    CHECK(clReleaseProgram(cached));
    free(binary);
    close_client(client);
    return 0;
}
