"""Brightens a stack of images, and crops one. It is a valid program, and PoCL 3.1 to 6.0 crash on it."""

import numpy as np
import pyopencl as cl

SIDE, TILE = 64, 8
SOURCE = "kernel void brighten(global uchar *pixels) { pixels[get_global_id(0)] += 40; }"

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
images = np.random.default_rng(1).integers(0, 200, (4, SIDE, SIDE), np.uint8)
stack = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=images)
cl.Program(context, SOURCE).build().brighten(queue, (images.size,), None, stack)

third = stack.get_sub_region(2 * SIDE * SIDE, SIDE * SIDE)
corner = cl.Buffer(context, cl.mem_flags.READ_WRITE, TILE * TILE)
rectangle = {"src_origin": (0, 0), "dst_origin": (0, 0), "region": (TILE, TILE), "src_pitches": (SIDE,)}
cl.enqueue_copy(queue, corner, third, **rectangle)

tile = np.empty((TILE, TILE), np.uint8)
cl.enqueue_copy(queue, tile, corner)
assert (tile == images[2, :TILE, :TILE] + 40).all()
print("The tile is right.")
