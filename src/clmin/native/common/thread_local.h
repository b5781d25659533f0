/* Variables of each thread that take nothing from the heap, and last for as long as the thread runs code.
 * Declare one as THREAD_LOCAL, and reach it only through OF_THIS_THREAD. */
#pragma once

#ifdef __ELF__
/* Any other model may call malloc at a thread's first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define OF_THIS_THREAD(variable) (variable)
#elif defined __clang__
#define THREAD_LOCAL __thread
#define OF_THIS_THREAD(variable) (variable)
#else
/* GCC emulates __thread on Windows, and frees the copies before other modules' destructors have made their
 * last calls. So this uses the loader's copies, as other compilers do. */
#define THREAD_LOCAL __attribute__((section(".tls$CLMIN")))
#define OF_THIS_THREAD(variable) (*(__typeof__(&variable))copy_of_this_thread(&variable))

static inline void *copy_of_this_thread(const volatile void *original)
{
    extern unsigned long _tls_index;
    extern const __UINTPTR_TYPE__ first_original __asm__("_tls_used");
    char **blocks;
    __asm__ volatile("movq %%gs:0x58, %0" : "=r"(blocks));
    return blocks[_tls_index] + ((__UINTPTR_TYPE__)original - first_original);
}
#endif
