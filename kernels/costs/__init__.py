"""The cost model's formulas that do not depend on a built-in op, and need no measurement.

`explore.model` adds the formulas for the built-in ops, and fits all the constants to a GPU.
"""
