"""Exercises in which a student writes a kernel and its launch, and the simulator grades them.

Visitors submit this code without the token. The app therefore never compiles it. It puts each
attempt in `grading_queue`, which passes it to `grader_process`, which runs `grading` in a sandbox.
"""
