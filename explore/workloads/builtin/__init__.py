"""Turning a built-in op's plan into a kernel description, which the workbench can open."""
