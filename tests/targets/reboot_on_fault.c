/* Preloaded on a stand-in device, it turns a driver's crash into a reboot: the boot id changes, and the
 * supervisor, and with it the connection, dies before it can report. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void reboot(int number)
{
    dprintf(open(BOOT_ID_FILE, O_WRONLY | O_APPEND), "%d", number);
    kill(getppid(), SIGKILL);
    _exit(0);
}

__attribute__((constructor)) static void install(void) { signal(SIGSEGV, reboot); }
