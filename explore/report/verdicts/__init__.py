"""Builds the verdict that a page shows for each kind of result. Each kind has its own module."""
