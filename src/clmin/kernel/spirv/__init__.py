"""SPIR-V modules: reading, scrubbing and reducing them."""
