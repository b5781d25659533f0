"""Proposes smaller versions of a source."""
