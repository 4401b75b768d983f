"""Probing a launch of any size: running only the blocks and iterations at its extremes.

A probe looks for 32-bit indices that wrap and for accesses out of bounds. Its arrays have no
storage and its loops are cut short, so its outputs and counts mean nothing.
"""
