/* Crashes in clBuildProgram, on any PoCL, under the kind of signal handler that its argument names.
 * With a second argument it makes no such call, and only exits with 3 after the harmless faults. */
#include "setup.h"
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sigjmp_buf way_out;
static char *page;
static const char *kind;

static int is(const char *name) { return !strcmp(kind, name); }

static void handle(int number, siginfo_t *details, void *unused)
{
    if (details->si_addr == page && !mprotect(page, 4096, PROT_READ | PROT_WRITE)) return;
    if (is("jumps") || !details->si_addr) siglongjmp(way_out, 1);
    if (is("exits")) exit(70);
    if (is("exits_with_0")) _exit(0);
    if (is("aborts")) abort();
    signal(SIGSEGV, SIG_DFL);
    if (is("faults")) *(volatile int *)16 = 0;
    signal(number, SIG_DFL);
    if (is("raises")) raise(number);
    if (is("kills")) kill(getpid(), number);
}

int main(int count, char **words)
{
    static char other_stack[1 << 18];
    kind = words[1];
    create_context();
    if (getenv("OTHER_STACK")) sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);

    /* Harmless: one fault is mended, as by a JVM, and one is jumped out of, as by a probe. */
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile char *)page = 1;
    if (!sigsetjmp(way_out, 1)) *(volatile int *)0 = 0;
    if (count > 2) return 3;

    if (sigsetjmp(way_out, 1)) return 1;
    build_program("#pragma clang __debug crash\nkernel void k(void) {}");
    return 0;
}
