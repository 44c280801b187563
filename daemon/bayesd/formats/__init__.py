"""How the model is stored, and how what earlier releases stored is read."""
