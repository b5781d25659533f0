"""The search and its passes. It asks an Oracle, and knows no processes."""
