"""The sums that a model is made of. `protocol.py` says what a statistic must do, and `kinds.py` lists them."""
