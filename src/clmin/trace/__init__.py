"""Traces: calls, objects and data; reading, writing and dependencies."""
