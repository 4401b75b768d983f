"""Simulating a built-in op's real .cu file through its plan."""

import numpy as np

from gridstride.kernels.planning.arguments import Addresses, UploadedArgument
from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.runtime.compiling import compile_or_raise
from gridstride.kernels.runtime.tensors import input_views, random_arena
from gridstride.kernels.simulator.launch import SimulationOptions, simulate_launch
from gridstride.kernels.simulator.memory import DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule


def simulate_sample(plan):
    """Return the result of each launch, for tensors of any size. Their contents are all zeros."""
    call = plan.call
    memory = DeviceMemory()
    zeros = np.zeros(4096, np.uint8)
    inputs = [
        memory.allocate_paged(call.input_offset + int(size) * call.dtype.size, "in", zeros)
        for size in call.input_sizes
    ]
    output = memory.allocate_paged(call.output_offset + call.output_bytes, "out", None)
    return _launch_all(plan, memory, inputs, output, SimulationOptions(sample=True))


def simulate_in_full(plan):
    """Return the result of each launch, the flattened output, and NumPy's."""
    call = plan.call
    memory = DeviceMemory()
    tensors = input_views(random_arena(call), call, call.dtype.numpy)
    reference = np.ravel(call.reference(tensors))
    contents = (bytearray(call.input_offset) + tensor.tobytes() for tensor in tensors)
    inputs = [memory.adopt(np.frombuffer(content, np.uint8), "in") for content in contents]
    # An element that is never written then differs from the reference.
    wrong = bytearray(call.output_offset) + (~reference.view(np.uint8)).tobytes()
    output = memory.adopt(np.frombuffer(wrong, np.uint8), "out")
    results = _launch_all(plan, memory, inputs, output, SimulationOptions())
    written = output.read(call.output_offset, reference.nbytes)
    return results, np.frombuffer(written.tobytes(), call.dtype.numpy), reference


def _launch_all(plan, memory, inputs, output, options):
    call = plan.call
    compiled = compile_or_raise(plan.kernel.program(plan), plan.gpu.architecture)
    module = LoadedModule(compiled.ptx, memory)
    (symbol,) = compiled.symbols
    addresses = Addresses(
        np.array([tensor.address + call.input_offset for tensor in inputs], np.uint64),
        np.uint64(output.address + call.output_offset),
    )

    def pack(argument):
        if isinstance(argument, UploadedArgument):
            table = np.frombuffer(bytearray(argument.array.tobytes()), np.uint8)
            return memory.adopt(table, "table").address.to_bytes(8, "little")
        return argument.tobytes()

    results = []
    for launch in plan.launches:
        arguments = [pack(item) for item in plan.kernel.arguments(call, plan, launch, addresses)]
        geometry = LaunchGeometry(launch.grid, launch.block, plan.resources)
        results.append(simulate_launch(module, symbol, geometry, arguments, plan.gpu, options))
    return results
