"""The single-partition topic that orders every change to the model and to the input cursors."""
