"""The classifier: mergeable statistics and the scores derived from them, in numpy alone."""
