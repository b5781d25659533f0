"""A transform of 100 points with pyvkfft 2025.1.1. It is wrong on PoCL 7.1, and right on 6.0."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array
from pyvkfft.opencl import VkFFTApp

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
chance = np.random.default_rng(1)
signal = chance.random(100) + 1j * chance.random(100)
on_device = pyopencl.array.to_device(queue, signal)
VkFFTApp(signal.shape, signal.dtype, queue, ndim=1, inplace=True).fft(on_device)
sys.exit(not np.allclose(on_device.get(), np.fft.fft(signal)))
