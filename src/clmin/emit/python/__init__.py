"""repro.py."""
