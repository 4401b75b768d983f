"""What to do about a profile: a few changes, each with its evidence and its likely saving.

Each other module recognizes one kind of change. It states what the change does to the GPU time and
the host time of each launch, and `StepModel` turns that into a saving of wall time.
"""

from collections.abc import Iterable

from gridstride.explore.audit.advice.advice import Advice
from gridstride.explore.audit.advice.channels_last import advise_channels_last
from gridstride.explore.audit.advice.compiling import advise_compiling
from gridstride.explore.audit.advice.fused_optimizer import advise_fused_optimizer
from gridstride.explore.audit.advice.host_pauses import advise_on_pauses
from gridstride.explore.audit.advice.regrid import advise_regrid
from gridstride.explore.audit.advice.tf32 import advise_tf32
from gridstride.explore.audit.step_time import StepModel

_PYTORCH_RULES = (
    advise_channels_last,
    advise_fused_optimizer,
    advise_compiling,
    advise_tf32,
    advise_regrid,
    advise_on_pauses,
)
_MIN_SAVING_SHARE = 0.03  # A smaller saving is within the error of the estimates.
_MAX_ADVICE = 4


def advise_on_pytorch(step: StepModel) -> list[Advice]:
    """Return the changes that apply to a PyTorch program, whatever they save."""
    return [advice for rule in _PYTORCH_RULES if (advice := rule(step))]


def select_advice(candidates: Iterable[Advice], wall_us: float) -> list[Advice]:
    """Return the few changes that are worth making, with the largest saving first."""
    worthwhile = [advice for advice in candidates if advice.saving_us > _MIN_SAVING_SHARE * wall_us]
    return sorted(worthwhile, key=lambda advice: -advice.saving_us)[:_MAX_ADVICE]
