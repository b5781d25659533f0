"""The stages of a shrink (reproduce, reduce, render, verify, deliver), and the other commands' work."""
