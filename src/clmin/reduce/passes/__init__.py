"""Passes: plain functions that propose candidates. `contract.Search` is all that they know."""
