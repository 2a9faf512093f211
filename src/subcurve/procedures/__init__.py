"""Whole fits, from a table to a model."""
