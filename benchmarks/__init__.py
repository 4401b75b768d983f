"""Measurements of the product against its targets. None of them runs in the tests."""
