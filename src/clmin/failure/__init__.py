"""What a run ended in, whether it is the same failure, and how often it comes."""
