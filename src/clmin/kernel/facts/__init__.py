"""What a compiler says of a program. The verdict takes its facts about kernels from here, never from text."""
