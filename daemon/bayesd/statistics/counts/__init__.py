"""How often each key came with each class. A key stands for a word, a category, a bucket, a pair or a cell."""
