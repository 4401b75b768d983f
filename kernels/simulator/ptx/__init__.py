"""Reading PTX, and the static analyses that the simulator needs before it runs a function."""
