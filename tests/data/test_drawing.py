import numpy as np
import pytest
from PIL import Image

from ovtorch.data.drawing import captioned, class_color, mask_image, with_mask, with_points
from ovtorch.data.readers.masks import mask_values

GREY = (100, 100, 100)


def blank(width, height):
    return Image.new("RGB", (width, height), GREY)


@pytest.mark.parametrize(("size", "zoom"), [((8, 8), 32), ((2000, 1000), 1)])
def test_points_land_on_their_pixels(size, zoom):
    picture = blank(*size)
    drawn = with_points(picture, [(size[0] / 4, size[1] / 2), (float("inf"), 1e30)])
    assert drawn.size == (size[0] * zoom, size[1] * zoom)
    assert drawn.getpixel((drawn.width // 4, drawn.height // 2)) == class_color(1)
    assert picture.tobytes() == blank(*size).tobytes()


def test_a_mask_tints_only_its_classes():
    drawn = with_mask(blank(4, 1), np.array([[0, 1, 2, 255]], np.uint8), ["none", "a", "b"])
    found = [drawn.getpixel((32 + 64 * index, 32)) for index in range(4)]
    np.testing.assert_allclose(found, [GREY, *(np.add(GREY, class_color(i)) / 2 for i in (1, 2)), GREY], atol=1)
    legend = {color for _, color in drawn.crop((0, 64, *drawn.size)).getcolors(1 << 16)}
    assert {class_color(1), class_color(2)} <= legend


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (900, 3)])
@pytest.mark.parametrize("text", ["", "word " * 500, "x" * 100_000, "a\nb\x00\udcff"], ids=len)
def test_any_caption_fits_below_any_picture(size, text):
    drawn, bare = captioned(blank(*size), text), captioned(blank(*size), "")
    assert drawn.width == bare.width and drawn.height < bare.height + 80
    assert len(drawn.crop((drawn.width - 2, drawn.height - 20, *drawn.size)).getcolors()) == 1


def test_letters_beyond_the_font_stay_apart():
    def drawn(text):
        return captioned(blank(8, 8), text).tobytes()

    assert drawn("grün Łódź smør œuf Straße") == drawn("grun Lodz smor oeuf Strasse")
    assert drawn("猫") != drawn("犬")


@pytest.mark.parametrize("mask", [np.array([[0, 3, 254, 255]], np.uint8), np.array([[0, 300]], np.uint16)])
def test_a_saved_mask_holds_its_classes(tmp_path, mask):
    mask_image(mask).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(mask_values(Image.open(tmp_path / "mask.png")), mask)
