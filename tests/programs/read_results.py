"""read_results.py HOW: reads a kernel's results in one of several ways, and fails if they are wrong.

A macro that only PoCL defines simulates a miscompile. The driver chooses the order of the kernels.
"""

import sys

import numpy as np
import pyopencl as cl

SOURCE = """
#ifdef POCL_DEVICE_ADDRESS_BITS
#define get_num_groups get_local_size
#endif
kernel void right(global short *out) { out[get_global_id(0)] = 7; }
kernel void counts(global short *out) { out[get_global_id(0)] = get_num_groups(0); }
kernel void paints(write_only image2d_t out) {
    write_imagef(out, (int2)(get_global_id(0), 0), (float4)(get_num_groups(0) / 20.f));
}
"""
how, context = sys.argv[1], cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}
buffer, results = cl.Buffer(context, 0, 128), np.zeros(64, np.int16)
kernels["right"](queue, (64,), (16,), buffer)
cl.enqueue_copy(queue, results, buffer)
if how == "late":
    large = cl.Buffer(context, 0, 100 << 20)
    for _ in range(3):
        cl.enqueue_copy(queue, np.zeros(large.size, np.uint8), large)
if how == "image":
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8)
    image = cl.create_image(context, cl.mem_flags.WRITE_ONLY, form, (64, 2))
    kernels["paints"](queue, (64,), (16,), image)
    cl.enqueue_copy(queue, pixels := np.zeros(256, np.uint8), image, origin=(0, 0), region=(64, 1))
    sys.exit(bool((pixels != 51).any()))
kernels["counts"](queue, (64,), (16,), buffer)
if how == "map":
    results = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 64, np.int16)[0]
else:
    cl.enqueue_copy(queue, results, buffer, is_blocking=how != "non-blocking").wait()
sys.exit(bool((results != 4).any()))
