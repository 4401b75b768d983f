"""Questions and answers: workloads, the worker, measurements and their pictures."""
