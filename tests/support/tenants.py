import random


def mixed(streams, seed=0):
    """Each tenant's events with its name as `account`, dealt together in a random order that keeps their own."""
    turns = [name for name, some in streams.items() for _ in some]
    random.Random(seed).shuffle(turns)
    left = {name: iter(some) for name, some in streams.items()}
    return [next(left[name]) | {"account": name} for name in turns]


def of_tenant(some, tenant, field="account"):
    return [each for each in some if each[field] == tenant]
