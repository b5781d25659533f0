/* Restores what surrounded the application: its process state and its include files. */
#include "executor.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <sys/stat.h>

void apply_setting(const char *what, const char *name, const char *value)
{
    const char *error = strcmp(what, "workaround") ? NULL : load_rules(value, strlen(value));
    if (error) give_up("the workaround is bad at line %s", error);
    if (!strcmp(what, "env")) setenv(name, value, 1);
    if (!strcmp(what, "locale") && !setlocale(LC_ALL, value))
        fprintf(stderr, "clmin: this machine lacks the locale %s\n", value);
    for (size_t i = 0; !strcmp(what, "ignore_signal") && i < COUNT_OF(IGNORABLE_SIGNALS); i++)
        if (!strcmp(name, IGNORABLE_SIGNALS[i].name)) signal(IGNORABLE_SIGNALS[i].number, SIG_IGN);
    for (size_t i = 0; !strcmp(what, "limit") && i < COUNT_OF(LIMITS); i++)
        if (!strcmp(name, LIMITS[i].name)) set_limit(LIMITS[i].number, (rlim_t)strtoull(value, NULL, 10));
    for (size_t i = 0; !strcmp(what, "fp_traps") && i < COUNT_OF(FP_TRAPS); i++)
        (strstr(value, FP_TRAPS[i].name) ? feenableexcept : fedisableexcept)(FP_TRAPS[i].number);
}

/* Makes the directories that it needs. Readers never see half a file. */
void write_file(const char *path, const void *data, size_t size, int mode)
{
    char name[4200];
    if (snprintf(name, sizeof name, "%s.XXXXXX", path) >= (int)sizeof name) give_up("a path is too long");
    for (char *slash = name; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(name, 0700);
        *slash = '/';
    }
    int file = mkstemp(name);
    ssize_t written = 0;
    for (const char *at = data; file >= 0 && size && (written = write(file, at, size)) > 0; at += written)
        size -= (size_t)written;
    if (file < 0 || size || fchmod(file, (mode_t)mode) || close(file) || rename(name, path))
        give_up("cannot write %s: %s", path, strerror(errno));
}
