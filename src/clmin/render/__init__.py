"""The repros and the report."""
