"""Turning a simulated launch's counts into the demands that the cost model prices."""
