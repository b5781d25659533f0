"""What a search runs against, and what keeps its checkpoint and its user up to date."""
