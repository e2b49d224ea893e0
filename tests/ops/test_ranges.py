import pytest

from ovtorch.ir.types import ElementType
from ovtorch.ops.ranges import Range


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((3, -1, 2), []),
        ((-8, -4, -1), []),
        ((0.5, 4.0, 1.5), [0, 1, 2, 3]),
        ((2**40, 2**40 + 2, 1), [2**40, 2**40 + 1]),
    ],
)
def test_integer_ranges_follow_the_reference(bounds, expected):
    assert Range(Range.Attributes(ElementType.i64))(*bounds).tolist() == expected
