/* The executor's commands. */
#include "executor.h"

static const char USAGE[] =
    "usage: clmin-executor serve DIRECTORY [warm]      answer requests on standard input\n"
    "       clmin-executor run                         run the plan that a server has passed on\n"
    "       clmin-executor confine [rPATH|dPATH|wPATH]... [-- COMMAND...]\n"
    "       clmin-executor decode FILE                 read a plan and do nothing\n"
    "       clmin-executor rules FILE                  say what is wrong with a workaround file\n"
    "       clmin-executor watch REPORT MILLISECONDS [NAME=VALUE]... -- COMMAND...\n";

/* The variables are for the command alone: the recorder must not be loaded into its supervisor. */
static int watch(const char *report, long milliseconds, char **variables)
{
    struct supervision how = {.limits.total_ms = milliseconds, .no_ptrace = getenv("CLMIN_NO_PTRACE")};
    struct launch launch = {.words = split_at_command(variables), .variables = variables};
    if (!*launch.words) give_up("there is no command to run");
    for (; *variables; variables++)
        if (strstr(*variables, "CLMIN_TRACE=") == *variables) how.trace = strchr(*variables, '=') + 1;
    start_supervised(&launch, &how);
    supervise(&how);
    /* Nobody would read the report, or remove it. */
    if (is_orphaned()) return 1;
    write_file(report, how.report.data, how.report.length, false);
    return 0;
}

static int decode(const char *path)
{
    file_t file = open_file(path);
    size_t size = file == NO_FILE ? 0 : file_size(file);
    const void *bytes = size ? map_file(file, size, false) : NULL;
    if (!bytes) give_up("cannot read %s", path);
    decode_plan(bytes, size);
    return 0;
}

static int check_rules(const char *path)
{
    const char *error = load_rules_file(path);
    return error && puts(error) >= 0;
}

int main(int count, char **words)
{
    words = begin_process(&count, words);
    /* Before any driver is loaded, so that it runs after the driver's own exit handlers. */
    atexit(run_exit_lane);
    if (count >= 3 && !strcmp(words[1], "serve")) return serve(words[2], count > 3);
    if (count == 2 && !strcmp(words[1], "run")) run_plan();
    if (count == 3 && !strcmp(words[1], "decode")) return decode(words[2]);
    if (count == 3 && !strcmp(words[1], "rules")) return check_rules(words[2]);
    if (count >= 6 && !strcmp(words[1], "watch")) return watch(words[2], atol(words[3]), words + 4);
    int status = count >= 2 ? run_system_command(words + 1) : -1;
    if (status != -1) return status;
    fputs(USAGE, stderr);
    return 2;
}
