"""Each reads some features' values into one form, which it both scores and summarises for learning."""
