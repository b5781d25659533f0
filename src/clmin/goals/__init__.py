"""What counts as failing besides a crash, an error code and a wrong answer."""
