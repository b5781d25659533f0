"""Many failures at once: which are the same, and one repro for each."""
