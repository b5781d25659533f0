"""repro.c."""
