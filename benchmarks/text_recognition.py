"""What fine-tuning does for a published recogniser, on rendered plates that it hasn't seen, scored in the runtime.

python -m benchmarks.text_recognition license-plate-recognition-barrier-0001.xml [--letters cyrillic] [--augment]
"""

import argparse
import csv
import random
import string
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

import ovtorch

LETTERS = {"latin": string.ascii_uppercase, "cyrillic": "БГДЖЗИЛПФЦЧШЩЭЮЯ"}
FONTS = ("DejaVuSansCondensed-Bold.ttf", "DejaVuSansMono.ttf", "DejaVuSerifCondensed.ttf")
COLORS = (("white", (20, 50, 160)), ("black", (235, 235, 235)), ("black", (230, 200, 40)))  # ink and ground


def plate(text: str, draws: random.Random) -> Image.Image:
    ink, ground = draws.choice(COLORS)
    font = ImageFont.truetype(draws.choice(FONTS), draws.randint(30, 36))
    image = Image.new("RGB", (round(font.getlength(text)) + 28, 48), ground)
    centre = image.width / 2 + draws.uniform(-6, 6), 24 + draws.uniform(-3, 3)
    ImageDraw.Draw(image).text(centre, text, ink, font, "mm")
    image = image.rotate(draws.uniform(-3, 3), Image.Resampling.BILINEAR, fillcolor=ground)
    return image.filter(ImageFilter.GaussianBlur(draws.uniform(0, 1.2)))


def write_plates(folder: Path, count: int, letters: str, seed: int) -> Path:
    folder.mkdir()
    draws = random.Random(seed)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "text"])
        for index in range(count):
            text = "".join(draws.choices(letters, k=draws.randint(2, 3)) + draws.choices(string.digits, k=4))
            plate(text, draws).save(folder / f"{index}.png")
            table.writerow([f"{index}.png", text])
    return folder


def report(name: str, model: Path, data: Path) -> None:
    scores = ovtorch.evaluate(model, data, runtime=True)
    for metric, (low, high) in scores.intervals.items():
        print(f"{name:8}{metric:10}{scores[metric]:7.1%}  ({low:.1%} to {high:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--letters", choices=LETTERS, default="latin")
    parser.add_argument("--plates", type=int, default=120, help="for training and validation")
    parser.add_argument("--augment", action=argparse.BooleanOptionalAction)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        train = write_plates(Path(folder, "plates"), options.plates, LETTERS[options.letters], seed=0)
        test = write_plates(Path(folder, "unseen"), 300, LETTERS[options.letters], seed=1)
        try:
            report("before", options.model, test)
        except ovtorch.IRError as error:  # it doesn't read these plates well enough to show its alphabet
            print(f"before  {error}")
        result = ovtorch.finetune(options.model, train, augment=options.augment)
        ovtorch.save(result.model, tuned := Path(folder, "tuned.xml"))
        report("after", tuned, test)


if __name__ == "__main__":
    main()
