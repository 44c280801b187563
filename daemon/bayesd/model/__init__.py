"""The classifier: each tenant's sums, the deltas that change them, and the probabilities that they give.

Start at `naive_bayes.py`.
"""
