"""What a device does: plans, limits, occupancy, compiling, launching and timing."""
