"""The rules, by chapter of the specification. ../README.md lists them."""
