"""Decides whether a run failed, and whether it is the same failure."""
