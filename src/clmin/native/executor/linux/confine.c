/* Confines a worker without namespaces or privilege: Landlock for files and signals, seccomp for sockets.
 *
 * hosts/landlock.py gives the paths. The kernel's definitions are repeated here, since a target's headers
 * may be missing, or older than its kernel.
 */
#include "linux.h"

#include <elf.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, IO_URING_SETUP = 425, X32_CALLS = 0x40000000 };
enum { ASK_VERSION = 1, PATH_BENEATH = 1, SCOPE_SOCKETS_AND_SIGNALS = 3, SOCKET_TYPE = 0xF };
enum { EXECUTE = 1, WRITE_FILE = 2, READ_FILE = 4, READ_DIRECTORY = 8, REFER = 1 << 13, TRUNCATE = 1 << 14 };
enum { READ = EXECUTE | READ_FILE | READ_DIRECTORY, ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE };
enum { FILTER_MODE = 2, CAPABILITIES_VERSION = 0x20080522 };
enum { CALL = 0, CALLING_CONVENTION = 4, FIRST_ARGUMENT = 16, SECOND_ARGUMENT = 24 }; /* in seccomp_data */

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#elif defined(__i386__)
#define MACHINE EM_386
#elif defined(__AARCH64EL__)
#define MACHINE EM_AARCH64
#elif defined(__ARMEL__)
#define MACHINE EM_ARM
#elif defined(__riscv)
#define MACHINE EM_RISCV
#else
#define MACHINE EM_NONE
#endif
#define OWN_CONVENTION (MACHINE | (sizeof(void *) == 8 ? 0xC0000000 : 0x40000000))

/* Classic BPF. A test skips the given numbers of steps. */
struct step {
    uint16_t code;
    uint8_t if_so, if_not;
    uint32_t value;
};
/* clang-format off */
#define LOAD(offset) {0x20, 0, 0, offset}
#define MASK(bits) {0x54, 0, 0, bits}
#define IS(value, if_so, if_not) {0x15, if_so, if_not, value}
#define HAS(bits, if_so, if_not) {0x45, if_so, if_not, bits}
#define ALLOW {0x06, 0, 0, 0x7FFF0000}
#define FAIL(error) {0x06, 0, 0, 0x50000 | (error)}
#define REFUSE(call, error) IS(call, 0, 1), FAIL(error)
/* clang-format on */

/* Landlock leaves UDP and other processes' Unix sockets open. A local stream socket that cannot connect is
 * harmless, and NVIDIA's driver listens on one. */
static bool close_sockets(void)
{
    struct step steps[] = {
        LOAD(CALLING_CONVENTION),
        IS(OWN_CONVENTION, 1, 0),
        FAIL(ENOSYS),
        LOAD(CALL),
        HAS(X32_CALLS, 0, 1),
        FAIL(ENOSYS),
#ifdef SYS_socketcall
        REFUSE(SYS_socketcall, ENOSYS),
#endif
        REFUSE(IO_URING_SETUP, ENOSYS), /* it makes sockets too */
        REFUSE(SYS_keyctl, ENOSYS),
        REFUSE(SYS_connect, ECONNREFUSED),
        IS(SYS_socket, 2, 0),
        IS(SYS_socketpair, 1, 0),
        ALLOW,
        LOAD(FIRST_ARGUMENT),
        IS(AF_UNIX, 1, 0),
        FAIL(EAFNOSUPPORT),
        LOAD(SECOND_ARGUMENT),
        MASK(SOCKET_TYPE),
        IS(SOCK_STREAM, 2, 0),
        IS(SOCK_SEQPACKET, 1, 0),
        FAIL(EACCES),
        ALLOW,
    };
    struct {
        unsigned short count;
        struct step *steps;
    } program = {COUNT_OF(steps), steps};
    errno = ENOSYS;
    return MACHINE != EM_NONE && !prctl(PR_SET_SECCOMP, FILTER_MODE, &program);
}

static void allow(int rules, const char *path, uint64_t rights)
{
    struct stat status;
    struct __attribute__((packed)) {
        uint64_t rights;
        int32_t file;
    } rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    if (rule.file < 0 || fstat(rule.file, &status)) return;
    if (!S_ISDIR(status.st_mode)) rule.rights &= ON_FILES;
    if (syscall(ADD_RULE, rules, PATH_BENEATH, &rule, 0)) give_up("Landlock: %s: %s", path, strerror(errno));
    close(rule.file);
}

/* Returns Landlock's version. Each word is a path, after r to read, d to use as a device, or w to write. */
static int restrict_self(char **words)
{
    int version = (int)syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    if (version < 0) give_up("this kernel offers no Landlock: %s", strerror(errno));
    uint64_t all = (REFER - 1) | (version >= 2 ? REFER : 0) | (version >= 3 ? TRUNCATE : 0);
    uint64_t files_network_scopes[] = {all, 0, version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    int rules = (int)syscall(CREATE_RULESET, files_network_scopes, sizeof files_network_scopes, 0);
    for (; rules >= 0 && *words && strcmp(*words, "--"); words++)
        allow(rules, *words + 1, **words == 'w' ? all : **words == 'd' ? (READ | ON_FILES) & all : READ);
    uint32_t self[2] = {CAPABILITIES_VERSION}, none[6] = {0};
    if (rules < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, self, none) ||
        syscall(RESTRICT_SELF, rules, 0) || !close_sockets())
        give_up("Landlock does not work here: %s", strerror(errno));
    close(rules);
    return version;
}

/* Without a command, says which version would be in force. With one, this process stays outside, and does
 * what the first process of a namespace would: when the command or its input ends, so does all it started. */
int confine(char **words)
{
    char **command = words;
    while (*command && strcmp(*command++, "--")) {}
    if (!*command) return printf("%d\n", restrict_self(words)) < 0;
    sigset_t ending, usual;
    sigemptyset(&ending);
    sigaddset(&ending, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &ending, &usual);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = fork();
    if (!child) {
        sigprocmask(SIG_SETMASK, &usual, NULL);
        volunteer_for_oom_killer();
        restrict_self(words);
        execvp(*command, command);
    }
    if (child <= 0) give_up("cannot run %s: %s", *command, strerror(errno));
    struct pollfd ends[] = {{signalfd(-1, &ending, 0), POLLIN, 0}, {STDIN_FILENO, POLLRDHUP, 0}};
    while (poll(ends, COUNT_OF(ends), -1) < 0 && errno == EINTR) {}
    end_offspring();
    return 0;
}
