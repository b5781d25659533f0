"""Lowers a trace to explicit steps, which the executor and both emitters follow."""
