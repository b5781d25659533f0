/* Confines a worker without privilege. At low integrity it can write only where the label allows that, and
 * cannot touch the user's other processes or windows. hosts/windows/site.py gives the paths. */
#include "win32.h"

#include <sddl.h>

/* Labelling one that exists would take a right that a user may lack, even in their own directory. */
static void make_writable_directory(const char *path)
{
    SECURITY_ATTRIBUTES low = {.nLength = sizeof low};
    if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(L"S:(ML;OICI;NW;;;LW)", SDDL_REVISION_1,
                                                              &low.lpSecurityDescriptor, NULL) ||
        !CreateDirectoryW(WIDE_PATH(path), &low))
        give_up("cannot make %s: %s", path, last_error());
}

static void lower_integrity(void)
{
    HANDLE token;
    TOKEN_MANDATORY_LABEL low = {.Label.Attributes = SE_GROUP_INTEGRITY};
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_DEFAULT | TOKEN_QUERY, &token) ||
        !ConvertStringSidToSidW(L"S-1-16-4096", &low.Label.Sid) ||
        !SetTokenInformation(token, TokenIntegrityLevel, &low, sizeof low + GetLengthSid(low.Label.Sid)))
        give_up("cannot lower the integrity level: %s", last_error());
    CloseHandle(token);
}

static bool can_write_in(const char *directory)
{
    file_t file = temporary_file(directory);
    if (file != NO_FILE) close_file(file);
    return file != NO_FILE;
}

/* Without a command, it makes each wPATH, and then tries out that it can write there and not to any rPATH.
 * With one, it only lowers itself and runs that. */
int confine(char **words)
{
    char **command = split_at_command(words);
    for (char **word = words; !*command && *word; word++)
        if (**word == 'w') make_writable_directory(*word + 1);
    lower_integrity();
    if (*command)
        return run_to_its_end(&(struct launch){.words = command, .variables = (char *[]){NULL}},
                              job_that_ends_with_us(0));
    for (; *words; words++)
        if (can_write_in(*words + 1) != (**words == 'w'))
            give_up("this system does not enforce integrity levels");
    return 0;
}
