"""Where a batch is cut, so that each tenant's model moves on as it would at a trickle."""

from bayesd.kernels.compiled import Flags, Floats, Ints, OutFloats, OutInts, kernel

STEP_SHARE = 0.25  # of what the model holds, so that a step's scores come from much the same model
SHORTEST_STEP = 8


@kernel
def number_steps(
    tenants: Ints,
    labeled: Flags,
    asked_at: Ints,
    halvings: Floats,
    held: OutFloats,
    room: OutInts,
    last: OutInts,
    steps: OutInts,
) -> None:
    """Each event's step among its tenant's. `held` is how many events each tenant's model rests on, and `last` is -1.

    A labeled event fades its tenant's model by its `halvings`. It begins a new step if this one has no room left, or
    has the unlabeled event of the same id that `asked_at` points to.
    """
    for event in range(len(steps)):
        tenant = tenants[event]
        is_due = labeled[event] and (
            not room[tenant] or (asked_at[event] >= 0 and steps[asked_at[event]] == last[tenant])
        )
        if is_due or last[tenant] < 0:
            last[tenant] += 1
            room[tenant] = max(int(held[tenant] * STEP_SHARE), SHORTEST_STEP)
        if labeled[event]:
            held[tenant] = held[tenant] * (0.5 ** halvings[event] if halvings[event] else 1.0) + 1
            room[tenant] -= 1
        steps[event] = last[tenant]
