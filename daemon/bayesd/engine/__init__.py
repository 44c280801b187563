"""What to learn from a batch and what to say about it. It returns work as data, and does no network I/O.

Start at `engine.py`.
"""
