"""`gridstride.check_configs`: compiling a Triton kernel for GPUs that need not be present."""
