#include "python.h"
#include "../base/self.h"

enum { MAX_PYTHON_FRAMES = 64 };

#define FUNCTIONS(X)                                                                                         \
    X(int, PyGC_Disable, void)                                                                               \
    X(int, PyGC_Enable, void)                                                                                \
    X(int, Py_IsInitialized, void)                                                                           \
    X(void *, PyInterpreterState_Head, void)                                                                 \
    X(void *, PyInterpreterState_Main, void)                                                                 \
    X(void *, PyGILState_GetThisThreadState, void)                                                           \
    X(int, PyGILState_Ensure, void)                                                                          \
    X(void, PyGILState_Release, int)                                                                         \
    X(void, PyErr_Fetch, void **, void **, void **)                                                          \
    X(void, PyErr_Restore, void *, void *, void *)                                                           \
    X(void *, PyThreadState_GetFrame, void *)                                                                \
    X(void *, PyFrame_GetBack, void *)                                                                       \
    X(void *, PyFrame_GetCode, void *)                                                                       \
    X(int, PyFrame_GetLineNumber, void *)                                                                    \
    X(void *, PyUnicode_InternFromString, const char *)                                                      \
    X(void *, PyObject_GetAttr, void *, void *)                                                              \
    X(const char *, PyUnicode_AsUTF8, void *)                                                                \
    X(void, Py_DecRef, void *)
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
#define FIND(result, name, ...) (found.name = find_function(#name, (void *)found.PyGC_Disable)) &&

static struct interpreter {
    FUNCTIONS(DECLARE)
} python;
static bool has_interpreter;
static void *file_attribute, *name_attribute;

static bool find_interpreter(void)
{
    struct interpreter found = {0};
    if (!(FUNCTIONS(FIND) true)) return false;
    lock();
    if (!has_interpreter) python = found;
    STORE(has_interpreter, true);
    unlock();
    return true;
}

/* Another extension may hold a lock of its own here, and could then not wait for the interpreter's. */
bool is_python_binding(const struct loaded_module *module)
{
    return strstr(module->name, "/pyopencl/_cl.") && (LOAD(has_interpreter) || find_interpreter());
}

/* The text lasts as long as the code does, and that is running. */
static const char *text_of(void *code, void *attribute)
{
    void *string = attribute ? python.PyObject_GetAttr(code, attribute) : NULL;
    const char *text = string ? python.PyUnicode_AsUTF8(string) : NULL;
    python.Py_DecRef(string);
    return text;
}

enum author { BINDING, LIBRARY, USER };

/* A slash in `part` stands for either separator. */
static bool has_part(const char *file, const char *part)
{
    for (size_t same; *file; file++) {
        for (same = 0; part[same] && part[same] == (file[same] == '\\' ? '/' : file[same]);) same++;
        if (!part[same]) return true;
    }
    return false;
}

static enum author author_of(const char *file)
{
    if (*file == '<') return !strcmp(file, "<stdin>") || !strcmp(file, "<string>") ? LIBRARY : BINDING;
    if (has_part(file, "/pyopencl/") || has_part(file, "/pytools/")) return BINDING;
    bool is_installed = has_part(file, "-packages/") || has_part(file, "/lib/python3") ||
                        has_part(file, "/lib64/python3") || has_part(file, "/Lib/");
    return is_installed ? LIBRARY : USER;
}

/* The innermost frame in the user's own files, or else the innermost outside the binding. */
static void search_frames(void *thread, struct script_line *found)
{
    enum author best = BINDING;
    void *frame = python.PyThreadState_GetFrame(thread);
    for (int left = MAX_PYTHON_FRAMES; frame && left && best != USER; left--) {
        void *code = python.PyFrame_GetCode(frame), *inner = frame;
        const char *file = text_of(code, file_attribute);
        enum author author = file ? author_of(file) : BINDING;
        if (author > best) {
            *found = (struct script_line){file, text_of(code, name_attribute),
                                          python.PyFrame_GetLineNumber(frame)};
            best = author;
        }
        frame = best == USER || !file ? NULL : python.PyFrame_GetBack(inner);
        python.Py_DecRef(code);
        python.Py_DecRef(inner);
    }
    python.Py_DecRef(frame);
}

bool find_script_line(struct script_line *found)
{
    /* In a callback the driver may hold locks. With several interpreters, none says which lock is ours. */
    if (self.callback || !python.Py_IsInitialized() ||
        python.PyInterpreterState_Head() != python.PyInterpreterState_Main())
        return false;
    void *thread = python.PyGILState_GetThisThreadState(), *type, *value, *traceback;
    if (!thread) return false;
    /* pyopencl lets go of the lock around a call that may block, and takes it again right after. */
    int before = python.PyGILState_Ensure();
    python.PyErr_Fetch(&type, &value, &traceback);
    int was_collecting = python.PyGC_Disable(); /* a collection would release OpenCL objects just here */
    if (!file_attribute) file_attribute = python.PyUnicode_InternFromString("co_filename");
    if (!name_attribute) name_attribute = python.PyUnicode_InternFromString("co_name");
    *found = (struct script_line){0};
    search_frames(thread, found);
    if (was_collecting) python.PyGC_Enable();
    python.PyErr_Restore(type, value, traceback);
    python.PyGILState_Release(before);
    return found->function && found->number > 0;
}
