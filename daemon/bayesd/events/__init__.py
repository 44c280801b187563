"""Bytes to columns and back: events, late labels, predictions and the files that hold them."""
