/* The line of the Python script that is calling pyopencl, through the interpreter's public functions. */
#pragma once
#include "../system.h"

struct script_line {
    const char *file, *function;
    int number;
};

/* Without the lock, as they take the dynamic linker's or the interpreter's. */
bool is_python_binding(const struct loaded_module *module);
bool find_script_line(struct script_line *found);
