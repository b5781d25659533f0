"""Takes the author's files, macros, names and literals out of a source."""
