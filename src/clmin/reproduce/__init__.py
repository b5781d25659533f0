"""The ways to get a recording to fail in a replay, and what to say if none does."""
