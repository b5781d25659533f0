"""silx 2.2.2's median filter. PoCL 5.0's kernel compiler crashes on it."""

import numpy as np
from silx.opencl.medfilt import medfilt2d

medfilt2d(np.random.default_rng(1).random((32, 32)).astype("float32"), 5)
