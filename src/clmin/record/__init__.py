"""Runs an application under the recorder."""
