"""The C parts (recorder and executor): their sources, their generated code and their build."""
