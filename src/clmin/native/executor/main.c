/* The executor's commands. */
#include "executor.h"

#include <errno.h>
#include <libgen.h>

static const char USAGE[] =
    "usage: clmin-executor serve DIRECTORY [warm]      answer requests on standard input\n"
    "       clmin-executor run                         run the plan that a server has passed on\n"
    "       clmin-executor confine [rPATH|dPATH|wPATH]... [-- COMMAND...]\n"
    "       clmin-executor decode FILE                 read a plan and do nothing\n"
    "       clmin-executor rules FILE                  say what is wrong with a workaround file\n"
    "       clmin-executor watch REPORT MILLISECONDS [NAME=VALUE]... -- COMMAND...\n";

/* The variables are for the command alone: the recorder must not be loaded into its supervisor. */
static int watch(const char *report, long milliseconds, char **words)
{
    struct supervision how = {.follow_children = true, .total_ms = milliseconds, .output = -1, .cancel = -1};
    how.no_ptrace = getenv("CLMIN_NO_PTRACE");
    how.owner = getppid();
    for (char **word = words; *word && strcmp(*word, "--"); word++)
        if (strstr(*word, "CLMIN_TRACE=") == *word) how.traces = dirname(strdup(strchr(*word, '=') + 1));
    pid_t child = fork_supervised(&how);
    if (!child) {
        for (; *words && strcmp(*words, "--"); words++) putenv(*words);
        if (*words && words[1]) execvp(words[1], words + 1);
        give_up("cannot run %s: %s", *words && words[1] ? words[1] : "nothing", strerror(errno));
    }
    /* The terminal sends these to the application too, and its end is what there is to report. */
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    supervise(child, &how);
    /* Nobody would read the report, or remove it. */
    if (getppid() != how.owner) return 1;
    write_file(report, how.report.data, how.report.length, 0600);
    return 0;
}

static int decode(const char *path)
{
    FILE *file = fopen(path, "rb");
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    char *bytes = size > 0 ? malloc((size_t)size) : NULL;
    if (!bytes || fseek(file, 0, SEEK_SET) || !fread(bytes, (size_t)size, 1, file))
        give_up("cannot read %s", path);
    decode_plan(bytes, (size_t)size);
    free(bytes);
    return fclose(file);
}

static int check_rules(const char *path)
{
    const char *error = load_rules_file(path);
    return error && puts(error);
}

int main(int count, char **words)
{
    /* Before any driver is loaded, so that it runs after the driver's own exit handlers. */
    atexit(run_exit_lane);
    if (count >= 3 && !strcmp(words[1], "serve")) return serve(words[2], count > 3);
    if (count == 2 && !strcmp(words[1], "run")) run_plan();
    if (count >= 2 && !strcmp(words[1], "confine")) return confine(words + 2);
    if (count == 3 && !strcmp(words[1], "decode")) return decode(words[2]);
    if (count == 3 && !strcmp(words[1], "rules")) return check_rules(words[2]);
    if (count >= 6 && !strcmp(words[1], "watch")) return watch(words[2], atol(words[3]), words + 4);
    fputs(USAGE, stderr);
    return 2;
}
