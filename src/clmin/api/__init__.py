"""The one description of OpenCL's functions, types and constants."""
