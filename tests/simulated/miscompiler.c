/* A simulated driver with a compiler bug. It is PoCL, which is handed each source as one rule rewrites it.
 *
 * Compiled with three strings: LIBRARY, which is PoCL's, and the rule's PATTERN and REPLACEMENT. A pattern is
 * tokens between spaces. In it $1 to $9 stand for any tokens with balanced brackets, up to the pattern's next
 * token; in the replacement, for what they matched. So the bug knows nothing of names or layout. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <ctype.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct span {
    const char *start, *end;
};

static cl_icd_dispatch real;

static bool is_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* The first token from `at` on; an empty one at the end. A comment or a string is one token. */
static struct span token_at(const char *at)
{
    static const char *const operators[] = {"<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++",
                                            "--",  "->",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", NULL};
    while (isspace((unsigned char)*at)) at++;
    const char *end = at + !!*at;
    if (is_word(*at) || *at == '$') {
        while (is_word(*end) || (isdigit((unsigned char)*at) && *end == '.')) end++;
    } else if (*at == '"') {
        while (*end && *end != '"') end += 1 + (*end == '\\' && end[1]);
        end += !!*end;
    } else if (!strncmp(at, "//", 2)) {
        end = strchrnul(at, '\n');
    } else if (!strncmp(at, "/*", 2) && strstr(at + 2, "*/")) {
        end = strstr(at + 2, "*/") + 2;
    } else {
        for (const char *const *each = operators; *each; each++)
            if (!strncmp(at, *each, strlen(*each))) return (struct span){at, at + strlen(*each)};
    }
    return (struct span){at, end};
}

static bool are_equal(struct span a, struct span b)
{
    return a.end - a.start == b.end - b.start && !memcmp(a.start, b.start, (size_t)(a.end - a.start));
}

/* Where the pattern ends if it starts at `at`, or else NULL. */
static const char *match(const char *at, struct span *captures)
{
    for (struct span wanted = token_at(PATTERN); *wanted.start; wanted = token_at(wanted.end)) {
        struct span token = token_at(at);
        if (*wanted.start != '$') {
            if (!are_equal(token, wanted)) return NULL;
            at = token.end;
            continue;
        }
        for (int depth = 0; depth || !are_equal(token, token_at(wanted.end)); token = token_at(token.end)) {
            if (!*token.start) return NULL;
            depth += !!strchr("([{", *token.start) - !!strchr(")]}", *token.start);
            if (depth < 0) return NULL;
        }
        captures[wanted.start[1] - '0'] = (struct span){at, token.start};
        at = token.start;
    }
    return at;
}

static void rewrite(struct span text, FILE *out)
{
    for (const char *at = text.start; at < text.end;) {
        struct span captures[10], token = token_at(at);
        if (token.start > at) {
            fputc(*at++, out);
            continue;
        }
        const char *end = match(at, captures);
        if (!end) fwrite(at, 1, (size_t)(token.end - at), out);
        for (const char *letter = REPLACEMENT; end && *letter; letter++) {
            if (*letter == '$') rewrite(captures[*++letter - '0'], out);
            else fputc(*letter, out);
        }
        at = end ? end : token.end;
    }
}

static cl_program create_program(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                 cl_int *errcode_ret)
{
    bool is_valid = count && strings;
    for (cl_uint i = 0; is_valid && i < count; i++) is_valid = strings[i];
    if (!is_valid) return real.clCreateProgramWithSource(context, count, strings, lengths, errcode_ret);

    char *source, *wrong;
    size_t size;
    FILE *out = open_memstream(&source, &size);
    for (cl_uint i = 0; i < count; i++)
        fwrite(strings[i], 1, lengths && lengths[i] ? lengths[i] : strlen(strings[i]), out);
    fclose(out);
    out = open_memstream(&wrong, &size);
    rewrite((struct span){source, strchr(source, '\0')}, out);
    fclose(out);
    cl_program program = real.clCreateProgramWithSource(context, 1, (const char **)&wrong, NULL, errcode_ret);
    free(source);
    free(wrong);
    return program;
}

static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t size, void *value,
                            size_t *size_ret)
{
    static const char label[] = "clmin simulated miscompiler";
    if (name != CL_PLATFORM_NAME) return real.clGetPlatformInfo(platform, name, size, value, size_ret);
    if (value && size < sizeof label) return CL_INVALID_VALUE;
    if (value) memcpy(value, label, sizeof label);
    if (size_ret) *size_ret = sizeof label;
    return CL_SUCCESS;
}

/* All of PoCL's objects share one dispatch table, so two entries of it are all that has to change. */
static cl_int platform_ids(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) return CL_PLATFORM_NOT_FOUND_KHR;
    void *(*look_up)(const char *) = dlsym(library, "clGetExtensionFunctionAddress");
    cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = look_up("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    if (!real.clGetPlatformInfo && list(1, &platform, NULL) == CL_SUCCESS) {
        cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
        real = *table;
        table->clCreateProgramWithSource = create_program;
        table->clGetPlatformInfo = platform_info;
    }
    return list(capacity, platforms, count);
}

void *clGetExtensionFunctionAddress(const char *name)
{
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return platform_ids;
    return strcmp(name, "clGetPlatformInfo") ? NULL : platform_info;
}
