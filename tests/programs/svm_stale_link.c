/* A linked list lives in two fine-grained SVM blocks, written by plain stores, so the data holds an address
 * that differs from run to run. The second block is freed while the first still points to it.
 * Fails on PoCL 3.1: SIGSEGV on a driver's thread, in the kernel. Exits 77 without fine-grained SVM.
 * Fault: application. The kernel follows a link to freed memory.
 * Fewest calls (model-labelled): 16. */
#include "setup.h"

/* Large enough that freeing it gives the pages back to the system. */
enum { TAIL_SIZE = 64 << 20 };

struct node {
    struct node *next;
    int value;
};

static const char *source =
    "struct node { global struct node *next; int value; };\n"
    "kernel void sum_list(global struct node *head) {\n"
    "  int sum = 0;\n"
    "  for (global struct node *n = head; n; n = n->next) sum += n->value;\n"
    "  head->value = sum;\n"
    "}\n";

int main(void)
{
    create_context();
    create_queue();
    build_program(source);
    create_kernel("sum_list");
    cl_svm_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
    struct node *head = clSVMAlloc(context, flags, sizeof *head, 0);
    struct node *tail = clSVMAlloc(context, flags, TAIL_SIZE, 0);
    if (!head || !tail) return 77;
    *head = (struct node){tail, 1};
    *tail = (struct node){NULL, 2};
    clSetKernelArgSVMPointer(kernel, 0, head);
    clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof tail, &tail);
    size_t items = 1;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clFinish(queue);
    clSVMFree(context, tail);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    clFinish(queue);
    return 0;
}
