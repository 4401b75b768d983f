"""Turning PTX instructions into steps, which are functions that run one for a group of threads."""
