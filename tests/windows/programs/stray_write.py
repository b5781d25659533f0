"""A kernel writes far outside its buffer, on a driver's thread, while the script does something else."""

import time

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, "kernel void poke(global int *cells, long at) { cells[at] += 1; }").build()
poke, cells = program.poke, cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(16, np.int32))
for at in (0, 1, 2, 1 << 42):
    queue.finish()
    poke(queue, (1,), None, cells, np.int64(at))
queue.flush()
time.sleep(600)
