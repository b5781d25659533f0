/* Writes 64 KiB to a buffer from a host block of 4 KiB that ends at an unreadable page. A recorder that
 * copies the 64 KiB with memcpy would crash before the driver does.
 * Fails on PoCL 3.1: SIGSEGV in memcpy, on a driver's thread.
 * Fault: application. The host block is shorter than the size passed with it.
 * Fewest calls (model-labelled): 6. */
#include "setup.h"
#include <string.h>
#include <sys/mman.h>

enum { READABLE = 4096, CLAIMED = 65536 };

int main(void)
{
    char *block = mmap(NULL, CLAIMED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(block, READABLE, PROT_READ | PROT_WRITE);
    memset(block, 1, READABLE);
    create_context();
    create_queue();
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, CLAIMED, NULL, NULL);
    clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, CLAIMED, block, 0, NULL, NULL);
    return 0;
}
