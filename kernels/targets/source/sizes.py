"""The named sizes of a described kernel, and how its grid depends on them."""

from collections.abc import Collection, Mapping

from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.plan import Launch, Plan
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.expressions import referenced_names
from gridstride.kernels.targets.source.source_unit import description_for_plan
from gridstride.kernels.targets.source.target import SourceTarget


def size_names(description: KernelDescription) -> list[str]:
    """Return the named values that are whole numbers and that an array or the launch depends on."""
    texts = [*description.grid, *description.block, description.shared]
    texts += [array.length or "" for array in description.arrays]
    used = names_behind(texts, description)
    names = description.evaluate_names(description.starting_knobs)
    return [
        name
        for name in SourceTarget(description).size_names
        if name in used and names[name] == int(names[name]) > 0
    ]


def names_behind(expressions: Collection[str], description: KernelDescription) -> set[str]:
    """Return the names that some expressions refer to, directly or through described values."""
    used = {name for text in expressions for name in referenced_names(text)}
    for name, text in reversed(description.values.items()):
        if name in used:
            used |= referenced_names(text)
    return used


def with_sizes(description: KernelDescription, sizes: Mapping[str, int]) -> KernelDescription:
    """Return a copy of a description, and of its earlier version, with other values for sizes."""
    values = {name: str(sizes.get(name, text)) for name, text in description.values.items()}
    earlier = description.earlier and with_sizes(description.earlier, sizes)
    return description.model_copy(update={"values": values, "earlier": earlier})


def array_lengths(plan: Plan) -> dict[str, int]:
    """Return the length of each array of a launch, after its `fold` if it has one."""
    description = description_for_plan(plan)
    names = description.evaluate_names(plan.knobs)
    return {array.name: array.compared_elements(names) for array in description.arrays}


def launch_with_halved(plan: Plan, halved_names: Collection[str]) -> Launch:
    """Return a plan's launch with some sizes halved, or its own if that cannot be evaluated."""
    description = description_for_plan(plan)
    names = description.evaluate_names(plan.knobs)
    halved = {name: max(int(names[name]) // 2, 1) for name in halved_names if name in names}
    try:
        target = SourceTarget(with_sizes(description, halved))
        return target.plan(KernelChoice(knobs=plan.knobs), plan.gpu).launches[0]
    except InputError:
        return plan.launches[0]
