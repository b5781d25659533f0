/* Reads a workaround file: TOML, less what no rule needs (dotted keys, inline tables, floats and dates). */
#include "engine.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

struct rules rules;

static const char *start, *at;
static char message[400];
static jmp_buf failure;
static struct table {
    const struct key *keys; /* NULL for [environment] */
    void *values;
    const char *header;
    uint64_t given; /* a bit for each key */
} table;

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...)
{
    unsigned line = 1;
    for (const char *each = start; each < at; each++) line += *each == '\n';
    int length = snprintf(message, sizeof message, "%u: ", line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - (size_t)length, format, arguments);
    va_end(arguments);
    for (char *each = message; *each; each++) *each = (unsigned char)*each < ' ' ? '?' : *each;
    longjmp(failure, 1);
}

static bool accept(const char *text)
{
    bool is_next = !strncmp(at, text, strlen(text));
    at += is_next ? strlen(text) : 0;
    return is_next;
}

static void skip(bool also_lines)
{
    do {
        at += strspn(at, " \t\r");
        if (*at == '#') at += strcspn(at, "\n");
    } while (also_lines && accept("\n"));
}

static char *put_character(char *to, size_t digits)
{
    char hex[9] = "";
    if (strspn(at, "0123456789abcdefABCDEF") < digits)
        fail("\\u needs 4 hexadecimal digits, and \\U needs 8");
    unsigned long code = strtoul(memcpy(hex, at, digits), NULL, 16);
    if (!code || code > 0x10FFFF) fail("U+%s is no character that a rule can have", hex);
    at += digits;
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)((more ? 0xFF80 >> more : 0) | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return to;
}

static char *put_escaped(char *to, bool is_long)
{
    static const char LETTERS[] = "btnfr\"\\", MEANINGS[] = "\b\t\n\f\r\"\\";
    if (is_long && at[strspn(at, " \t\r")] == '\n') return at += strspn(at, " \t\r\n"), to;
    if (accept("u")) return put_character(to, 4);
    if (accept("U")) return put_character(to, 8);
    const char *letter = *at ? strchr(LETTERS, *at) : NULL;
    if (!letter) fail("a backslash must be doubled between double quotes");
    at++;
    *to = MEANINGS[letter - LETTERS];
    return to + 1;
}

static char *read_text(const char *key)
{
    static char *room; /* no text is longer than the file */
    const char *opening = at;
    if (*at != '"' && *at != '\'') fail("%.60s takes text in straight quotes, as in \"text\"", key);
    char quotes[] = {*at, *at, *at, 0}, *to = room = room ? room : allocate(strlen(start) + 1);
    bool is_long = accept(quotes);
    if (!is_long) accept(quotes + 2);
    else if (!accept("\n")) accept("\r\n");
    while (is_long ? strspn(at, quotes) != 3 || !accept(quotes) : !accept(quotes + 2)) {
        if (!*at || (*at == '\n' && !is_long)) at = opening, fail("the closing quote is missing");
        if (*quotes == '"' && accept("\\")) to = put_escaped(to, is_long);
        else *to++ = accept("\r\n") ? '\n' : *at++;
    }
    return memcpy(allocate((size_t)(to - room) + 1), room, (size_t)(to - room));
}

static char *read_name(void)
{
    size_t length = 0;
    skip(false);
    if (*at == '"' || *at == '\'') return read_text("a name");
    while (at[length] > 0 && (isalnum((unsigned char)at[length]) || strchr("_-", at[length]))) length++;
    if (!length) fail("expected `name = value`, a [table] or a # comment");
    at += length;
    return memcpy(allocate(length + 1), at - length, length);
}

static unsigned read_function(const struct key *key)
{
    const char *name = read_text(key->name);
    for (unsigned function = 0; function < FUNCTION_COUNT; function++) {
        if (strcmp(name, FUNCTIONS[function].name)) continue;
        if (key->suits[function] == '0') fail("%s does not apply to %s", key->name, name);
        return function;
    }
    fail("%.60s is no OpenCL function that clmin knows", name);
}

static int64_t read_number(const struct key *key)
{
    bool is_negative = accept("-") || (accept("+") && false), has_digits = false;
    int64_t number = 0;
    for (; isdigit((unsigned char)*at) && number < INT64_MAX / 100; at += at[1] == '_' ? 2 : 1)
        number = 10 * number + *at - '0', has_digits = true;
    number *= is_negative ? -1 : 1;
    if (!has_digits || isalnum((unsigned char)*at) || *at == '.' || number < key->least || number > key->most)
        fail("%s takes a whole number from %lld to %lld", key->name, (long long)key->least,
             (long long)key->most);
    return number;
}

static void read_list(const struct key *key, void *value)
{
    if (!accept("[")) fail("%s takes a list, as in [\"one\", \"two\"]", key->name);
    for (skip(true); !accept("]"); skip(true)) {
        if (key->form == TEXTS) append(value, read_text(key->name));
        else ((bool *)value)[read_function(key)] = true;
        const char *after = at;
        skip(true);
        if (!accept(",") && *at != ']') at = after, fail("a comma or a ] is missing from %s", key->name);
    }
}

static const struct key *find_key(const struct key *keys, const char *name)
{
    while (keys->name && strcmp(keys->name, name)) keys++;
    return keys->name ? keys : NULL;
}

static void read_variable(const char *name)
{
    struct variable *variable = allocate(sizeof *variable);
    if (!*name || strchr(name, '=')) fail("that is no name for a variable");
    EACH(struct variable, other, rules.environment)
    if (!strcmp(other->name, name)) fail("%.60s is given twice", name);
    *variable = (struct variable){name, read_text(name)};
    append(&rules.environment, variable);
}

static void read_pair(void)
{
    const char *name = read_name();
    skip(false);
    if (!accept("=")) fail("an = must follow %.60s", name);
    skip(false);
    const struct key *key = table.keys ? find_key(table.keys, name) : NULL;
    if (!key && find_key(RULES_KEYS, name)) fail("%s must stand before the first [table]", name);
    if (!table.keys) return read_variable(name);
    if (!key && find_key(PROGRAM_KEYS, name)) fail("%s must stand under [[program]]", name);
    if (!key) fail("there is no rule called %.60s", name);
    if (table.given >> (key - table.keys) & 1) fail("%s is given twice", name);
    table.given |= (uint64_t)1 << (key - table.keys);
    void *value = (char *)table.values + key->offset;
    if (key->form == TABLE) fail("%s is a table, and needs a line in square brackets", name);
    if (key->form == SWITCH && !(*(bool *)value = accept("true")) && !accept("false"))
        fail("%s takes true or false, with no quotes", name);
    if (key->form == NUMBER) *(int64_t *)value = read_number(key);
    if (key->form == TEXT) *(const char **)value = read_text(name);
    if (key->form == FUNCTION) *(unsigned *)value = read_function(key);
    if (key->form == TEXTS || key->form == FUNCTION_SET) read_list(key, value);
}

static void end_table(void)
{
    const char *end = at;
    const struct program *program = table.values;
    at = table.header;
    if (table.keys == RULES_KEYS && !(rules.platform && *rules.platform && rules.versions.count))
        fail("the file must say which driver it is for, with `platform` and `versions`");
    if (table.keys == PROGRAM_KEYS && (*program->insert || *program->replacing) && !*program->before)
        fail("this [[program]] must say with `before` where in the source its change goes");
    at = end;
}

static void begin_table(const struct key *keys, size_t size, struct list *list)
{
    table = (struct table){keys, list ? allocate(size) : &rules, at, 0};
    if (list) append(list, table.values);
    for (; keys && keys->name; keys++)
        if (keys->form == TEXT) *(const char **)((char *)table.values + keys->offset) = "";
}

static void read_header(void)
{
    bool is_repeated = accept("[");
    const char *name = read_name();
    skip(false);
    bool is_closed = accept(is_repeated ? "]]" : "]");
    bool is_program = !strcmp(name, "program"), is_answer = !strcmp(name, "answer");
    if (!is_closed || !(is_repeated ? is_program || is_answer : !strcmp(name, "environment")))
        fail("the tables are [environment] and [[program]]");
    end_table();
    if (is_program) begin_table(PROGRAM_KEYS, sizeof(struct program), &rules.program);
    else if (is_answer) begin_table(ANSWER_KEYS, sizeof(struct answer), &rules.answer);
    else begin_table(NULL, 0, NULL);
}

const char *read_rules(const char *text, size_t size)
{
    start = at = memcpy(allocate(size + 1), text, size);
    if (setjmp(failure)) return message;
    if (strlen(start) < size) fail("this is not UTF-8 text; save it as UTF-8");
    accept("\xEF\xBB\xBF");
    begin_table(RULES_KEYS, 0, NULL);
    for (skip(true); *at; skip(true)) {
        if (accept("[")) read_header();
        else read_pair();
        skip(false);
        if (*at && *at != '\n') fail("the line goes on after its value");
    }
    end_table();
    return NULL;
}
