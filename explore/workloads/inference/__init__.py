"""Working out a kernel's description from evidence: a launch that was seen, and simulations.

`describing.infer_description` is the entry point. It starts from one concrete launch, and
simulates variations of it to learn which sizes, roles and knobs the description may have.
"""
