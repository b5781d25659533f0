"""OpenCL C as text: reading, reducing and scrubbing it. Nothing here runs a driver."""
