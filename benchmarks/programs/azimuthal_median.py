"""pyFAI 2025.3.0's median filter. PoCL 5.0 never finishes compiling it."""

import numpy as np
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

SHAPE = (128, 128)
detector = Detector(1e-4, 1e-4, max_shape=SHAPE)
integrator = AzimuthalIntegrator(dist=0.1, poni1=0.006, poni2=0.006, wavelength=1e-10, detector=detector)
image = np.random.default_rng(1).poisson(100, SHAPE).astype("float32")
integrator.medfilt1d_ng(image, 20, unit="2th_deg", method=("no", "csr", "opencl", (0, 0)))
