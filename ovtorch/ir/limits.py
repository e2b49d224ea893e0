"""What a file may ask of the reader. Each limit is far above any real model."""

from ovtorch.ir.errors import IRError

XML_BYTES = 256 << 20
LAYERS = 500_000  # those in bodies included
# Published files have 11 to 17 elements for each layer. The allowance grows with the layers that have been read so far.
ELEMENTS, ELEMENTS_PER_LAYER = 250_000, 64
ATTRIBUTES_PER_ELEMENT = 4  # in all, for each element that is allowed
BODY_DEPTH = 16
ELEMENT_DEPTH = 64  # of any XML, such as rt_info
ATTRIBUTES = 256  # on one element
RANK = 64
LIST_LENGTH = 1 << 16  # of an attribute, or an input that holds sizes or axes

# Constants may share bytes, so together they can be larger than their file, but only by this much.
CONSTANT_BYTES = 1 << 30
CONSTANT_BYTES_PER_FILE_BYTE = 64

# Elements that loading computes from constants. What is beyond these is not refused, but computed in each call.
FOLDED_AT_ONCE = 1 << 22
FOLDED_IN_ALL = 1 << 26
TRIED_AT_ONCE = 1 << 24  # to confirm that a layer is faulty


def require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise exceeded(f"{count:,} {what}", limit)


def exceeded(what: str, limit: int) -> IRError:
    return IRError(
        f"it has {what}, and ovtorch's limit is {limit:,}. No real model needs that: check where the file came from."
    )
