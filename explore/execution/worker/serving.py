"""The worker's main loop, which answers requests until its stdin closes."""

import importlib
import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from gridstride.explore.execution.worker.bench import Bench, open_device
from gridstride.explore.execution.worker.messages import REQUESTS, DeviceKind, ErrorReply, Reply
from gridstride.kernels.errors import DeviceError, InputError, first_line
from gridstride.kernels.files import describe_file_error
from gridstride.kernels.runtime.cpu.detection import allowed_cores

_ADVICE_BY_CUDA_ERROR = {
    "misaligned address": "A load or store used an address that is not a multiple of its size. "
    "Check the offset of each cast to a vector type.",
    "illegal memory access": "The kernel read or wrote far outside its arrays. Check the "
    "array lengths, the kernel's bounds checks, and the size of shared memory.",
    "launch timed out": (
        "A display is connected to this GPU, so the driver stops any launch that runs for "
        "more than a few seconds. Use smaller tensors, or a GPU with no display."
    ),
    "assert": "An assertion in the kernel failed.",
}


def _describe_fault(error: Exception) -> str:
    advice = (text for phrase, text in _ADVICE_BY_CUDA_ERROR.items() if phrase in str(error))
    return " ".join([f"The launch faulted: {first_line(error)}.", *advice])


def _read_requests(requests: SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)  # The app has exited, so release the device even if a kernel is running.


def serve(kind: DeviceKind, import_ahead: list[str], opens_now: bool) -> None:
    """Answer the JSON requests on stdin. With `opens_now`, open the device before the first."""
    allowed_cores()  # Cache the CPU affinity before any library narrows it.
    # Slurm signals every process of a job. The worker must outlive the app's final save.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    for module in import_ahead:
        with suppress(Exception):  # The error is reported if a request needs the module.
            importlib.import_module(module)
    bench = None
    with suppress(Exception):
        bench = Bench(open_device(kind)) if opens_now else None

    def send(reply: Reply) -> None:
        replies.write(reply.model_dump_json().encode() + b"\n")
        replies.flush()

    while True:
        request = REQUESTS.validate_json(requests.get())
        reply: Reply
        try:
            bench = bench or Bench(open_device(kind))
            reply = bench.answer(request, send)
        except InputError as error:
            reply = ErrorReply(blame="input", reason=str(error))
        except DeviceError as error:
            reply = ErrorReply(blame="device", reason=str(error))
        except OSError as error:
            reply = ErrorReply(blame="device", reason=describe_file_error(error))
        except MemoryError as error:
            reason = f"Memory ran out ({first_line(error)}). Use smaller tensors."
            reply = ErrorReply(blame="fault", reason=reason)
        except Exception as error:
            reply = ErrorReply(blame="fault", reason=_describe_fault(error))
        send(reply)
        if isinstance(reply, ErrorReply) and reply.blame == "fault":
            os._exit(1)
