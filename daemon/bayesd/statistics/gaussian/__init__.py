"""Each number's mean and variance in each class, and the curve that they give it."""
