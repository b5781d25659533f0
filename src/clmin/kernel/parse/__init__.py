"""The one reader of OpenCL C and its build options. Any text will do, and no compiler is needed."""
