/* Confines a worker without privilege. At low integrity it can write only where the label allows that, and
 * cannot touch the user's other processes or windows. hosts/windows/site.py gives the paths. */
#include "win32.h"

#include <aclapi.h>
#include <sddl.h>

static void allow_writing(const char *directory)
{
    PSECURITY_DESCRIPTOR description;
    PACL label;
    BOOL unused;
    make_directories(WIDE_PATH(directory));
    if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(L"S:(ML;OICI;NW;;;LW)", SDDL_REVISION_1,
                                                              &description, NULL) ||
        !GetSecurityDescriptorSacl(description, &unused, &label, &unused))
        give_up("cannot make a label: %s", last_error());
    SetLastError(SetNamedSecurityInfoW(WIDE_PATH(directory), SE_FILE_OBJECT, LABEL_SECURITY_INFORMATION, NULL,
                                       NULL, NULL, label));
    if (GetLastError()) give_up("cannot label %s: %s", directory, last_error());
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

/* Without a command, it labels each wPATH, and then tries out that it can write there and not to any rPATH.
 * With one, it only lowers itself and runs that. */
int confine(char **words)
{
    char **command = split_at_command(words);
    for (char **word = words; !*command && *word; word++)
        if (**word == 'w') allow_writing(*word + 1);
    lower_integrity();
    if (*command)
        return run_to_its_end(&(struct launch){.words = command, .variables = (char *[]){NULL}},
                              job_that_ends_with_us(0));
    for (; *words; words++)
        if (can_write_in(*words + 1) != (**words == 'w'))
            give_up("this system does not enforce integrity levels");
    return 0;
}
