"""Cutting a length into ranges."""


def even_bounds(length: int, parts: int, multiple: int = 1) -> list[int]:
    """Cut `length` into `parts` nearly equal ranges, at multiples of `multiple`. Earlier ones are the longer."""
    units = -(-length // multiple)
    return [min(-(-units * part // parts) * multiple, length) for part in range(parts + 1)]


def overlap(start: int, stop: int, owned: slice) -> slice:
    first = min(max(start, owned.start), owned.stop)
    return slice(first, max(min(stop, owned.stop), first))
