"""Finds the copies of one film."""
