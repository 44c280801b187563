"""Text: how it is cleaned, split into words, and turned into the 64-bit keys that are counted."""
