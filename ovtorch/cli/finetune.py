"""`ovtorch finetune`."""


def finetune() -> None:
    raise NotImplementedError
