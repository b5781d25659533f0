"""The one way to run a trace on Oclgrind, and what that says of its kernels."""
