"""`ovtorch check`."""


def check() -> None:
    raise NotImplementedError
