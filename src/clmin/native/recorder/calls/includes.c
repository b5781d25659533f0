#include "includes.h"
#include "../system.h"
#include "../base/memory.h"
#include "../base/text.h"
#include "../store/room.h"
#include "../model/objects.h"
#include "../model/data.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_DEPTH = 32, MAX_FILES = 1024, MAX_FILE_BYTES = 64 << 20 };

/* Static, since the application's thread may have very little stack. */
static char cwd[LONGEST_PATH], wanted[LONGEST_PATH];
static const char *build_options;
static uint64_t visited[MAX_FILES], stored[MAX_FILES];
static size_t visited_count;

void forget_includes(void) { memset(stored, 0, sizeof stored); }

static size_t source_length(const char *text, const size_t *lengths, size_t index)
{
    size_t length = lengths ? lengths[index] : 0;
    return length || !text ? length : strlen(text);
}

void note_source(const void *program, size_t count, const void *strings, const size_t *lengths)
{
    const char *const *parts = strings;
    struct object *object = find_object(program);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += source_length(parts[i], lengths, i);
    char *source = object ? allocate(total + 1) : NULL, *end = source;
    if (!source) return;
    for (size_t i = 0; i < count; i++)
        end += strlen(strncpy(end, parts[i], source_length(parts[i], lengths, i)));
    if (strstr(source, "include")) object->source = source;
    else deallocate(source);
}

/* Finds the next option that starts with `flag`, and gives its value without quotes. */
static const char *next_option(const char **from, const char *flag, size_t *length)
{
    for (const char *at = *from; at && (at = strstr(at, flag)); at++) {
        if (at != build_options && !isspace((unsigned char)at[-1])) continue;
        at += strlen(flag);
        at += strspn(at, " \t");
        bool quoted = *at == '"' || *at == '\'';
        *length = strcspn(at + quoted, !quoted ? " \t\n" : *at == '"' ? "\"" : "'");
        *from = at + quoted + *length;
        return at + quoted;
    }
    return NULL;
}

static void add_to_wanted(const char *text, size_t length)
{
    for (size_t used = strlen(wanted); length-- && used < sizeof wanted - 1; text++) {
        if (*text != '"') wanted[used++] = *text;
        wanted[used] = 0;
    }
}

static void add_macro_value(const char *name, size_t name_length)
{
    const char *from = build_options, *definition;
    for (size_t length; (definition = next_option(&from, "-D", &length));) {
        if (length <= name_length || strncmp(definition, name, name_length) || definition[name_length] != '=')
            continue;
        add_to_wanted(definition + name_length + 1, length - name_length - 1);
        return;
    }
    add_to_wanted(name, name_length);
}

/* A computed include, such as STRINGIFY(DIRECTORY/file.h): macro calls are unwrapped and -D values put in. */
static void guess_computed_name(const char *at)
{
    while (*at && *at != '\n' && *at != '\r' && strncmp(at, "//", 2) && strncmp(at, "/*", 2)) {
        size_t length = 0;
        while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
        if (length && at[length + strspn(at + length, " ")] != '(') add_macro_value(at, length);
        if (!length && !strchr("() \t", *at)) add_to_wanted(at, 1);
        at += length ? length : 1;
    }
}

static void scan(const char *text, const char *directory, size_t directory_length, int depth);

/* A trace's paths begin with a slash, even before the letter of a drive. */
static void put_path(const char *path)
{
    static char rooted[3 * LONGEST_PATH + 1];
    put_exact_string(rooted, (size_t)sprintf(rooted, "%s%s", *path == '/' ? "" : "/", path));
}

static void store_file(const char *path, const char *content, size_t size)
{
    uint64_t key = content_hash(content, size) ^ text_hash(path);
    if (stored[key % MAX_FILES] == key) return;
    stored[key % MAX_FILES] = key;
    begin_aside();
    PUT("{\"call\":\"host.file\",\"args\":{\"path\":");
    put_path(path);
    PUT(",\"cwd\":");
    put_path(cwd);
    PUT(",\"data\":{\"size\":");
    put_unsigned(size);
    put_data_fields(content, size);
    PUT("}}");
    store_aside();
}

static bool is_first_visit(const struct file_facts *file)
{
    uint64_t key = file->number * PRIME1 + file->device;
    for (size_t i = 0; i < visited_count; i++)
        if (visited[i] == key) return false;
    visited[visited_count++] = key;
    return true;
}

static bool try_directory(const char *directory, size_t length, int depth)
{
    char *path = allocate(3 * LONGEST_PATH);
    if (!path) return true;
    if (is_absolute(wanted)) strcpy(path, wanted);
    else if (is_absolute(directory))
        snprintf(path, 3 * LONGEST_PATH, "%.*s/%s", (int)length, directory, wanted);
    else snprintf(path, 3 * LONGEST_PATH, "%s/%.*s/%s", cwd, (int)length, directory, wanted);
    struct file_facts file;
    bool found = examine_file(with_slashes(path), &file);
    bool fits = found && file.size <= MAX_FILE_BYTES && visited_count < MAX_FILES;
    if (found && !fits) mark_lossy("included files", "more than 1024, or one over 64 MiB");
    char *content = fits && is_first_visit(&file) ? allocate((size_t)file.size + 1) : NULL;
    ptrdiff_t size = content ? read_file(path, content, (size_t)file.size) : -1;
    if (size >= 0) {
        store_file(path, content, (size_t)size);
        scan(content, path, (size_t)(last_component(path) - 1 - path), depth + 1);
    }
    deallocate(content);
    deallocate(path);
    return found;
}

static void search(const char *directory, size_t directory_length, int depth)
{
    if (directory && try_directory(directory, directory_length, depth)) return;
    const char *from = build_options, *option;
    for (size_t length; (option = next_option(&from, "-I", &length));)
        if (try_directory(option, length, depth)) return;
    try_directory(".", 1, depth);
}

/* Conditionals are not evaluated: a file too many does no harm, and one that is missing may be unused. */
static void scan(const char *text, const char *directory, size_t directory_length, int depth)
{
    for (const char *at = text; depth < MAX_DEPTH && (at = strchr(at, '#'));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncmp(at, "include", 7)) continue;
        at += 7 + strspn(at + 7, " \t");
        *wanted = 0;
        if (*at == '"' || *at == '<') add_to_wanted(at + 1, strcspn(at + 1, "\">\n"));
        else guess_computed_name(at);
        if (*wanted) search(directory, directory_length, depth);
    }
}

void store_includes(const void *program, const char *options)
{
    struct object *object = find_object(program);
    size_t length;
    if (!object || !object->source || !current_directory(cwd, sizeof cwd)) return;
    build_options = options && string_length(options, &length) ? options : "";
    visited_count = 0;
    scan(object->source, NULL, 0, 0);
}

/* The headers that clCompileProgram is given can include files too. */
void store_header_includes(const void *headers, size_t count, const char *options)
{
    if (!headers || count > MAX_ITEMS || !is_readable(headers, count * sizeof(void *))) return;
    for (size_t i = 0; i < count; i++) store_includes(((void *const *)headers)[i], options);
}
