/* What clmin asks a POSIX machine's shell. hosts/windows/machine.py and run/surroundings.py read the answers.
 */
#include "win32.h"

enum { LONGEST_NAME = 1024, FIRST_BUILD_OF_11 = 22000 };

static void print_fact(const char *name, const wchar_t *value) { printf("%s\t%s\n", name, NARROW(value)); }

static void print_program(const char *name, const wchar_t *const *choices)
{
    wchar_t path[LONGEST_NAME];
    while (*choices && !SearchPathW(_wgetenv(L"PATH"), *choices, L".exe", COUNT_OF(path), path, NULL))
        choices++;
    if (*choices) print_fact(name, path);
}

/* Each is a value's name, and is in use if that value is 0. */
static void print_vendors(void)
{
    HKEY key;
    if (RegOpenKeyExW(HKEY_LOCAL_MACHINE, L"SOFTWARE\\Khronos\\OpenCL\\Vendors", 0, KEY_READ, &key)) return;
    wchar_t path[LONGEST_NAME];
    for (DWORD i = 0, value = 1;; i++) {
        LSTATUS error = RegEnumValueW(key, i, path, &(DWORD){COUNT_OF(path)}, NULL, NULL, (BYTE *)&value,
                                      &(DWORD){sizeof value});
        if (error && error != ERROR_MORE_DATA) break;
        if (!error && !value) print_fact("driver", path);
    }
    RegCloseKey(key);
}

/* A GPU's driver is named in the key of its display adapter, or of a software component of that. */
static void print_drivers_of(const wchar_t *device_class)
{
    HKEY key;
    wchar_t name[LONGEST_NAME] = L"SYSTEM\\CurrentControlSet\\Control\\Class\\", path[LONGEST_NAME];
    if (RegOpenKeyExW(HKEY_LOCAL_MACHINE, wcscat(name, device_class), 0, KEY_READ, &key)) return;
    for (DWORD i = 0; !RegEnumKeyW(key, i, name, COUNT_OF(name)); i++)
        if (!RegGetValueW(key, name, L"OpenCLDriverName", RRF_RT_REG_SZ | RRF_RT_REG_MULTI_SZ, NULL, path,
                          &(DWORD){sizeof path}))
            print_fact("driver", path);
    RegCloseKey(key);
}

/* As the Khronos loader tells that. */
static bool is_elevated(void)
{
    HANDLE token;
    union {
        TOKEN_MANDATORY_LABEL level;
        char room[sizeof(TOKEN_MANDATORY_LABEL) + SECURITY_MAX_SID_SIZE];
    } answer;
    return OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) &&
           GetTokenInformation(token, TokenIntegrityLevel, &answer, sizeof answer, &(DWORD){0}) &&
           *GetSidSubAuthority(answer.level.Label.Sid, 0) > SECURITY_MANDATORY_MEDIUM_RID;
}

int print_file(const char *path)
{
    file_t file = open_file(path);
    size_t size = file == NO_FILE ? 0 : file_size(file);
    const void *content = size ? map_file(file, size, false) : NULL;
    return !content || !write_all((file_t)GetStdHandle(STD_OUTPUT_HANDLE), content, size);
}

int print_facts(void)
{
    DWORD_PTR allowed = 1, all;
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    wchar_t path[LONGEST_NAME] = L"";
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    GlobalMemoryStatusEx(&memory);
    GetCurrentDirectoryW(COUNT_OF(path), path);
    printf("processors\t%d\nmemory_bytes\t%llu\n", __builtin_popcountll(allowed), memory.ullTotalPhys);
    print_fact("directory", path);
    print_program("python", (const wchar_t *[]){L"python", L"py", NULL});
    print_program("compiler", (const wchar_t *[]){L"gcc", L"clang", L"cc", L"cl", NULL});
    if (SearchPathW(NULL, L"OpenCL.dll", NULL, COUNT_OF(path), path, NULL)) print_fact("loader", path);
    if (is_elevated()) print_fact("is_elevated", L"yes");
    print_vendors();
    print_drivers_of(L"{4d36e968-e325-11ce-bfc1-08002be10318}");
    print_drivers_of(L"{5c4c3332-344d-483c-8739-259e934c9cc8}");
    return 0;
}

static void print_entry(const wchar_t *entry) { printf("%c%s", 0, NARROW(entry)); }

int print_survey(void)
{
    /* GetVersionEx answers according to the program's manifest. */
    LONG (*get_version)(OSVERSIONINFOW *) = FUNCTION_OF(L"ntdll.dll", "RtlGetVersion");
    const char *(*wine_version)(void) = FUNCTION_OF(L"ntdll.dll", "wine_get_version");
    OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
    get_version(&version);
    printf("Windows%s", version.dwBuildNumber >= FIRST_BUILD_OF_11 ? " 11"
                        : version.dwMajorVersion == 10             ? " 10"
                                                                   : "");
    if (wine_version) printf(", as Wine %s gives it", wine_version());
    printf("\n%lu.%lu.%lu\nx86_64\n", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber);
    for (const wchar_t *entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1)
        print_entry(entry);
    return 0;
}
