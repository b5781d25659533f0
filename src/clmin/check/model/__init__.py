"""What is known about a trace's objects, memory and commands at one point of it. It reports nothing."""
