"""The rules, by chapter of the specification. docs/rules.md lists them."""
