/* Switches to UTF-8, as a program with a user interface would, and builds a kernel. For the fault locale:
 * SIGABRT in clBuildProgram. The locale is named here so that the result does not depend on LANG. */
#include "client.h"
#include <locale.h>

static const char *source = "kernel void halve(global float *x) { x[get_global_id(0)] *= 0.5f; }\n";

int main(void)
{
    if (!setlocale(LC_CTYPE, "C.UTF-8")) {
        fputs("the C.UTF-8 locale is not installed\n", stderr);
        return 77;
    }
    struct client client = open_client();
    cl_float values[64] = {1};
    cl_mem buffer = create_buffer(client, sizeof values, values);
    cl_program program = build_program(client, source);
    CHECK(clEnqueueReadBuffer(client.queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseMemObject(buffer));
    close_client(client);
    return 0;
}
