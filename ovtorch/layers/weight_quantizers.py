"""The forms of a quantized weight, each as the way between its codes and its floats."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from ovtorch.ir.baseline import baseline_of, is_notable
from ovtorch.ir.packing import CODEBOOKS
from ovtorch.ir.types import ElementType
from ovtorch.kernels.eager import is_untraced
from ovtorch.kernels.quantize import fused_rounding
from ovtorch.kernels.unpacking import Decoder, unpack_bits
from ovtorch.layers.quantizers import Parts, Quantizer, Rounding, as_stored

Rows = Tensor | slice | None
PartTypes = Mapping[str, ElementType]

_F8_VALUES = {
    dtype: torch.arange(256, dtype=torch.uint8, device="cpu").view(dtype).tolist()
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)
}


class WeightQuantizer(Quantizer):
    """The way between a layer's float weight and the file's codes.

    Attributes:
        element_type: the type of the codes in the file.
        shape: the shape of the codes, to which scales and ranges broadcast, such as [rows, groups, group size].
        weight_shape, transposed: the layer's weight has this shape; if transposed, the codes are those of `weight.T`.
        gives_f16: the floats are rounded to f16, as the runtime does for some convolutions of f16 graphs.
        codes: None in "trainable" mode. Sub-byte codes are the file's bytes, with a row for each index of the first
            axis if those start on byte borders, else flat. `unpacked()` gives one code per element.
            Codes in an 8-bit float type are held as their bytes too, since gloo can't broadcast those types.
        rounds: False while the weight is a plain float one: under an adapter, or with one merged into it.
    """

    codes: Tensor | None
    anchor: Tensor
    rounds = True
    _adapters = 0  # how many of the layers that share this weight have one
    _baseline: Tensor | None = None  # of the weight when the first adapter came

    def __init__(self, element_type: ElementType, shape: tuple[int, ...], part_types: PartTypes) -> None:
        super().__init__(part_types)
        self.element_type, self.shape = element_type, shape
        self.weight_shape, self.transposed = shape, False
        self.gives_f16 = False
        self.bits, self.signed = element_type.bits, element_type.dtype == torch.int8
        self.code_dtype = torch.uint8 if element_type in CODEBOOKS else element_type.dtype
        self.register_buffer("codes", None)
        self.register_buffer("anchor", torch.empty(0, dtype=torch.float32), persistent=False)  # follows the casts

    def forward(self, weight: Tensor | None = None, rows: Rows = None) -> Tensor:
        """The packed weight as floats, or `weight` rounded as the file will hold it. `rows` picks some of its rows."""
        if weight is not None and not self.rounds:
            return pick(weight, rows)
        return self._rounded(weight, rows)

    def _rounded(self, weight: Tensor | None, rows: Rows = None) -> Tensor:
        if rows is not None and not self._has_rows():
            return pick(self._rounded(weight), rows)
        parts = self.parts() if rows is None else {name: self._rows_of(name, rows) for name in self.part_dtypes}
        if weight is None and (decoder := self._decoder(parts, rows)):
            result = decoder.weights()
        elif weight is None:
            result = self._decode(self._values(self.unpacked(rows), parts), parts)
        else:
            result = self._round(pick(self._to_file_layout(weight), rows).float(), parts)
        result = as_stored(result, torch.float16) if self.gives_f16 else result
        result = result.to(self.anchor.dtype if weight is None else weight.dtype)
        return (
            self._to_layer_layout(result) if rows is None else result.reshape(result.shape[0], *self.weight_shape[1:])
        )

    def blocks(self, step: int) -> Iterator[tuple[slice, Tensor]]:
        """The packed weight as floats, `step` rows at a time if its layout allows."""
        count = self.weight_shape[0]
        if step >= count or not self._has_rows():
            yield slice(None), self._rounded(None)
            return
        for start in range(0, count, step):
            yield (rows := slice(start, start + step)), self._rounded(None, rows)

    def multiply(self, x: Tensor, *, transposed: bool) -> Tensor | None:
        """`x @ weight` or `x @ weight.T` straight from the packed codes, without a gradient. None if no kernel can."""
        is_plain = self._has_rows() and not self.gives_f16 and self.anchor.dtype == torch.float32
        decoder = self._decoder(self.parts(), None) if is_plain and not torch._C._is_any_autocast_enabled() else None
        return decoder.multiply(x, transposed=transposed) if decoder else None

    def hold(self, raw: Tensor) -> None:
        """Take the file's bytes as the codes."""
        self.codes = self._from_bytes(raw)

    def unpacked(self, rows: Rows = None) -> Tensor:
        """The codes in `shape`, or these rows of them. Those of nf4 and f4 are indices into the codebook."""
        assert self.codes is not None
        return self._unpack(pick(self.codes, rows))

    def latent(self) -> Tensor:
        """The float weight that training starts from."""
        return self.forward()

    def requantized(self, weight: Tensor, before: Tensor) -> Tensor:
        """The codes of `weight`. A code in the bytes `before` stays if it means the same, as with a zero scale."""
        parts = {name: part.detach() for name, part in self.parts().items()}
        new = self._nearest(self._locate(self._to_file_layout(weight).float(), parts), parts)
        old = self._unpack(self._from_bytes(before.to(weight.device)))
        same = self._decode(self._values(new, parts), parts) == self._decode(self._values(old, parts), parts)
        return torch.where(same, old.view(torch.uint8), new.view(torch.uint8))

    @torch.no_grad()
    def suspend_rounding(self, weight: Tensor) -> None:
        """Round `weight` once, in place, so that an adapter can be merged into the very values that it trained with."""
        if not weight.is_meta and self.rounds:
            weight.copy_(self.forward(weight))
            self.rounds, self._baseline = False, baseline_of(weight.float(), ElementType.f16)
        self._adapters += 1

    @torch.no_grad()
    def resume_rounding(self, weight: Tensor) -> None:
        """Round again, unless that would erase much of what has been merged into `weight`."""
        self._adapters = max(self._adapters - 1, 0)
        if not self._adapters and not self.rounds:
            error = float((self._rounded(weight) - weight).float().norm())
            self.rounds = not is_notable(error, weight.float(), self._baseline)

    @torch.no_grad()
    def holds(self, weight: Tensor) -> bool:
        """Whether codes can stand for what the layer computes with."""
        return self.rounds or torch.equal(self._rounded(weight), weight)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        is_f8 = name == "codes" and tensor is not None and tensor.is_floating_point() and tensor.itemsize == 1
        super().register_buffer(name, tensor.view(torch.uint8) if tensor is not None and is_f8 else tensor, persistent)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._has_f8_codes and self.codes is not None:
            destination[f"{prefix}codes"] = self.codes.view(self.code_dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self._has_f8_codes and isinstance(codes := state_dict.get(f"{prefix}codes"), Tensor):
            # As bytes they may come from `named_buffers`.
            state_dict[f"{prefix}codes"] = (
                codes if codes.dtype == torch.uint8 else codes.to(self.code_dtype).view(torch.uint8)
            )
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def _has_f8_codes(self) -> bool:
        return self.bits == 8 and self.code_dtype.is_floating_point

    @property
    def group_size(self) -> int:
        """How many weights share a scale."""
        return math.prod(self.shape) // max((part.numel() for part in self._grid_parts()), default=1)

    @property
    def granularity(self) -> str:
        axes = max((sum(size > 1 for size in part.shape) for part in self._grid_parts()), default=0)
        return ("tensor", "channel", "group")[min(axes, 2)]

    def extra_repr(self) -> str:
        per = f"group of {self.group_size}" if self.granularity == "group" else self.granularity
        return f"{self.element_type.name} per {per}, {'trainable' if self.codes is None else 'packed'}"

    # What a form of weight defines. A code's value is the number that the file's arithmetic starts from.

    def _decode(self, values: Tensor, parts: Parts) -> Tensor:
        """The weights that code values stand for. It may overwrite `values`."""
        raise NotImplementedError

    def _locate(self, weight: Tensor, parts: Parts) -> Tensor:
        """The inverse: where weights lie among the code values, unrounded but within their range."""
        raise NotImplementedError

    def _values(self, codes: Tensor, parts: Parts) -> Tensor:
        return codes.float()

    def _decoder(self, parts: Parts, rows: Rows) -> Decoder | None:
        """The fast way from the packed codes, or these rows of them, to weights, if there is one."""
        return None

    def _nearest(self, position: Tensor, parts: Parts) -> Tensor:
        return (position if self.code_dtype.is_floating_point else position.round()).to(self.code_dtype)

    def _round(self, weight: Tensor, parts: Parts) -> Tensor:
        """Every weight gets its gradient unchanged, at the range's ends too. Learned scales get that of LSQ."""
        position = self._locate(weight.detach(), parts)
        values = self._values(self._nearest(position.detach(), parts), parts)
        if position.requires_grad:
            values = values + (position - position.detach())
        return self._decode(values, parts) + (weight - weight.detach())

    def _type_limits(self) -> tuple[float, float]:
        if self.code_dtype.is_floating_point:
            return torch.finfo(self.code_dtype).min, torch.finfo(self.code_dtype).max
        return (-(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1) if self.signed else (0, 2**self.bits - 1)

    # Layouts.

    def _grid_parts(self) -> list[Tensor]:
        return [getattr(self, name) for name in self.part_dtypes if name != "codebook"]

    def _rows_are_bytes(self) -> bool:
        return len(self.shape) > 1 and math.prod(self.shape[1:]) * self.bits % 8 == 0

    def _has_rows(self) -> bool:
        return self._rows_are_bytes() and not self.transposed and self.shape[0] == self.weight_shape[0]

    def _rows_of(self, name: str, rows: Rows) -> Tensor:
        part = getattr(self, name)
        has_rows = part.ndim == len(self.shape) and part.shape[0] > 1
        return self._usable(name, pick(part, rows) if has_rows else part)

    def _from_bytes(self, raw: Tensor) -> Tensor:
        if self.bits >= 8:
            return raw.view(self.code_dtype).reshape(self.shape)
        return raw.reshape(self.shape[0], -1) if self._rows_are_bytes() else raw

    def _unpack(self, codes: Tensor) -> Tensor:
        if self._has_f8_codes and torch.compiler.is_exporting():  # ONNX can't reinterpret bytes, so look them up
            return torch.tensor(_F8_VALUES[self.code_dtype], device=codes.device)[codes.int()]
        if self.bits >= 8:
            return codes.view(self.code_dtype) if self._has_f8_codes else codes
        fields = unpack_bits(codes, self.bits, signed=self.signed)
        if codes.ndim == 1:
            return fields[: math.prod(self.shape)].reshape(self.shape)
        return fields.unflatten(1, self.shape[1:])

    def _to_file_layout(self, weight: Tensor) -> Tensor:
        return (weight.T if self.transposed else weight).reshape(self.shape)

    def _to_layer_layout(self, weight: Tensor) -> Tensor:
        return weight.reshape(self.weight_shape[::-1]).T if self.transposed else weight.reshape(self.weight_shape)


class ScaledCodes(WeightQuantizer):
    """`(codes - zero_point) * scale`, where the codes may first be looked up in a `codebook`. Each part may be None."""

    scale: Tensor | None
    zero_point: Tensor | None
    codebook: Tensor | None

    def __init__(self, element_type: ElementType, shape: tuple[int, ...], part_types: PartTypes) -> None:
        super().__init__(element_type, shape, part_types)
        self.limits = self._type_limits()
        for name in ("scale", "zero_point", "codebook"):
            self.register_buffer(name, None)

    def hold(self, raw: Tensor) -> None:
        super().hold(raw)
        # Files keep to 7 bits because int8 kernels overflow on CPUs without VNNI, so training does too.
        if self.element_type is ElementType.i8:
            low, high = map(int, torch.aminmax(self.unpacked()))
            if max(-low, high) in (63, 64):
                self.limits = -64, max(high, 63)

    def _values(self, codes: Tensor, parts: Parts) -> Tensor:
        return parts["codebook"][codes.int()] if "codebook" in parts else codes.float()

    def _decoder(self, parts: Parts, rows: Rows) -> Decoder | None:
        if self.codes is None or self.code_dtype.is_floating_point or not is_untraced() or not self._rows_are_bytes():
            return None
        packed = pick(self.codes, rows).view(self.code_dtype)
        return Decoder.of(packed, (len(packed), *self.shape[1:]), self.bits, parts)

    def _decode(self, values: Tensor, parts: Parts) -> Tensor:
        values = values.sub_(parts["zero_point"]) if "zero_point" in parts else values
        return values.mul_(parts["scale"]) if "scale" in parts else values

    def _locate(self, weight: Tensor, parts: Parts) -> Tensor:
        position = _divide(weight, parts["scale"]) if "scale" in parts else weight
        position = position + parts["zero_point"] if "zero_point" in parts else position
        if "codebook" in parts:
            return position.clamp(parts["codebook"].min(), parts["codebook"].max())
        return position.clamp(*self.limits)

    def _round(self, weight: Tensor, parts: Parts) -> Tensor:
        is_integer = "scale" in parts and "codebook" not in parts and not self.code_dtype.is_floating_point
        fused = fused_rounding(weight, parts["scale"], parts.get("zero_point"), self.limits) if is_integer else None
        return super()._round(weight, parts) if fused is None else fused

    def _nearest(self, position: Tensor, parts: Parts) -> Tensor:
        if "codebook" not in parts:
            return super()._nearest(position, parts)
        entries, order = parts["codebook"].detach().sort()
        return order[torch.bucketize(position.contiguous(), (entries[1:] + entries[:-1]) / 2)].to(self.code_dtype)


class _Rounded(WeightQuantizer):
    def __init__(
        self, element_type: ElementType, shape: tuple[int, ...], part_types: PartTypes, rounding: Rounding
    ) -> None:
        super().__init__(element_type, shape, part_types)
        self.rounding, self.function = rounding, rounding.function()

    def _decode(self, values: Tensor, parts: Parts) -> Tensor:
        return self.function(values, **parts)

    def extra_repr(self) -> str:
        return f"{self.rounding}, {super().extra_repr()}"


class RangedCodes(_Rounded):
    """Integer codes that a FakeQuantize maps from its input range to its output range."""

    def _locate(self, weight: Tensor, parts: Parts) -> Tensor:
        assert isinstance(self.rounding.target, int)
        share = _divide(weight - parts["output_low"], parts["output_high"] - parts["output_low"]).clamp(0, 1)
        steps = self.rounding.target - 1
        share = share + ((share * steps).round() / steps - share).detach()  # a level may span several codes
        return torch.lerp(parts["input_low"], parts["input_high"], share).clamp(*self._type_limits())


class RoundedFloats(_Rounded):
    """Floats that a FakeQuantize or FakeConvert rounds. The file holds them unrounded, and they are its codes."""

    def latent(self) -> Tensor:
        return self._to_layer_layout(self.unpacked().float())

    def _round(self, weight: Tensor, parts: Parts) -> Tensor:
        return self._decode(as_stored(weight, self.code_dtype), parts)


def pick(tensor: Tensor, rows: Rows) -> Tensor:
    if isinstance(rows, Tensor):
        return tensor.index_select(0, rows)
    return tensor if rows is None else tensor[rows]


def _divide(weight: Tensor, scale: Tensor) -> Tensor:
    """With a zero scale every code means the same, so any will do."""
    return weight / torch.where(scale == 0, 1.0, scale)
