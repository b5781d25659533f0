"""Runs plans and programs under the supervisor: workers, their sandbox and their pool."""
