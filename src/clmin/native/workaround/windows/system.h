/* How a copy of the process is asked whether the driver is there. */
#pragma once

#define QUESTION L"clmin asks " /* with the loader's path, it is the title that the copy is started with */
enum { DRIVER_FOUND = 0x636c }; /* its exit status, if so */
