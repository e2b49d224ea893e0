"""`ovtorch export`."""


def export() -> None:
    raise NotImplementedError
