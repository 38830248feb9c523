"""The group."""


def joined_rank() -> int:
    return 0
