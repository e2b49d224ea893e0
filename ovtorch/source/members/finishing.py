"""What the model's `__init__` does once it has made its members: it ties and freezes weights."""

from collections.abc import Iterator

from torch import Tensor, nn

from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.program.nodes import Call, Member, Path, call


def finishing_calls(model: nn.Module) -> list[Call]:
    """`setattr(member, value)` stands for an assignment."""
    return [*_learned_ranges(model), *_ties(model), *_frozen(model, ())]


def _member(key: str) -> Member:
    return Member(tuple(key.split(".")))


def _learned_ranges(model: nn.Module) -> Iterator[Call]:
    for path, module in model.named_modules():
        for name in module._parameters if isinstance(module, ActivationQuantizer) else ():
            yield call(setattr, _member(f"{path}.{name}"), call(nn.Parameter, _member(f"{path}.{name}")))


def _ties(model: nn.Module) -> Iterator[Call]:
    """Parameters that are one, and the codes that a tied layer borrows."""
    first: dict[Tensor, str] = {}
    for key, parameter in model.named_parameters(remove_duplicate=False):
        if first.setdefault(parameter, key) != key:
            yield call(setattr, _member(key), _member(first[parameter]))
    lenders: dict[nn.Module, str] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        if (quantizer := module._modules.get("quantizer")) and lenders.setdefault(quantizer, path) != path:
            for name in sorted(quantizer.state_dict().keys() - quantizer._parameters.keys()):
                lent = call(Tensor.detach, _member(f"{lenders[quantizer]}.quantizer.{name}"))
                yield call(setattr, _member(f"{path}.quantizer.{name}"), lent)


def _frozen(module: nn.Module, path: Path) -> Iterator[Call]:
    flags = {parameter.requires_grad for parameter in module.parameters()}
    if flags == {False}:
        yield call(Member((*path, "requires_grad_")), False)
    elif False in flags:
        for name, parameter in module.named_parameters(recurse=False):
            if not parameter.requires_grad:
                yield call(Member((*path, name, "requires_grad_")), False)
        for name, child in module.named_children():
            yield from _frozen(child, (*path, name))
