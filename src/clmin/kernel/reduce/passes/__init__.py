"""What the reducer tries to take out of a program. `Search` decides which of it is worth a build."""
