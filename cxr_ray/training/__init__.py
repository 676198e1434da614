"""Fits models on the folds: the loop, its rows, searches, and saving the result."""
