/* Feeds plans from standard input (a 32-bit length, then bytes) to the executor's decoder, and answers each with
 * 'y' if it was accepted or 'n' if it was refused.
 *
 * The linker sends the decoder's mmap here, to the heap, where the address sanitizer knows the bounds. Each plan
 * has its own thread, which resets the decoder's thread-local state and gives a refusal something to end.
 */
#include "executor/executor.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

enum { MAX_BLOCKS = 4096, LARGEST_BLOCK = 64 << 20 };
static void *blocks[MAX_BLOCKS];
static size_t block_count;
static jmp_buf refusal;
static uint32_t size;

void *__wrap_mmap64(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
    (void)address, (void)protection, (void)flags, (void)file, (void)offset;
    if (length > LARGEST_BLOCK || block_count == MAX_BLOCKS) return MAP_FAILED;
    return blocks[block_count++] = calloc(1, length);
}

int __wrap_munmap(void *address, size_t length)
{
    (void)length;
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i] == address) blocks[i] = blocks[--block_count];
    free(address);
    return 0;
}

_Noreturn void __wrap__exit(int status)
{
    if (status != EXIT_BROKEN) abort();
    longjmp(refusal, 1);
}

static void *decode(void *bytes)
{
    if (setjmp(refusal)) return "n";
    decode_plan(bytes, size);
    return "y";
}

int main(void)
{
    /* Sanitizers write to the descriptor, so only the refusals' messages are dropped. */
    stderr = fopen("/dev/null", "w");
    while (fread(&size, sizeof size, 1, stdin)) {
        void *bytes = malloc(size), *answer;
        pthread_t thread;
        if (fread(bytes, 1, size, stdin) != size || pthread_create(&thread, NULL, decode, bytes)) return 1;
        pthread_join(thread, &answer);
        while (block_count) free(blocks[--block_count]);
        free(bytes);
        fputs(answer, stdout);
        fflush(stdout);
    }
    return 0;
}
