"""OpenCL's validity rules, applied to a trace without a driver."""
