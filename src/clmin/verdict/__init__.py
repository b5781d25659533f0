"""Whose fault a failure is: five obligations, their evidence, and the verdict that follows."""
