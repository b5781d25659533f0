"""Windows machines: this one, a Wine prefix, or one behind ssh. The executor stands in for their shell."""
