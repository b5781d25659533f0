"""What to try once a failure is shrunk: changes that may avoid it, and values that it may depend on."""
