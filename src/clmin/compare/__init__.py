"""Witnesses, the differences between two runs, and which difference is the failure."""
