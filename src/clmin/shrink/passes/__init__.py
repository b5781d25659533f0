"""Passes: plain functions that propose candidates. The Shrinker's docstring gives their contract."""
