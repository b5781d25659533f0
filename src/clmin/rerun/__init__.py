"""Runs the application again, to ask it what a replay can only model."""
