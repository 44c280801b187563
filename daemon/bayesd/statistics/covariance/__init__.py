"""How numbers vary together in each class, and the multivariate curves that this gives them."""
