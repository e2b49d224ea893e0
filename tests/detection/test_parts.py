"""The losses, the mosaics and the moving ranges, each by itself."""

import math

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.data.image_format import ImageFormat
from ovtorch.data.readers.objects import Objects
from ovtorch.graph.detectors.heads import Ssd, Yolo
from ovtorch.layers.quantizers import ActivationQuantizer
from ovtorch.tasks.detection.mosaic import Mosaic, MosaicAugmentation
from ovtorch.tasks.detection.ssd_loss import match_priors, ssd_losses
from ovtorch.tasks.detection.tensors import Targets
from ovtorch.tasks.detection.yolo_loss import assign, yolo_losses
from ovtorch.train.ranges import MovingRanges
from tests.train.samples import MODELS, digits

CELLS = torch.tensor([[x, y, 8.0] for y in range(4, 64, 8) for x in range(4, 64, 8)])


def objects(*boxes, keypoints=None, crowds=None):
    count, size = len(boxes), torch.tensor([64.0, 64])
    keypoints = torch.zeros(count, 0, 3) if keypoints is None else torch.tensor(keypoints).float()
    crowds = torch.tensor(crowds or [False] * count, dtype=torch.bool)
    boxes = torch.tensor(boxes).float().view(-1, 4)
    return Targets(torch.arange(count) % 2, boxes, keypoints, crowds, torch.tensor([0.0, 0, 64, 64]), size)


def fitted(loss, *shape):
    """The logits that minimise a loss."""
    logits = torch.full(shape, 0.1, requires_grad=True)
    optimizer = torch.optim.Adam([logits], 0.3)
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / 150)
        optimizer.zero_grad()
        loss(logits).sum().backward()
        optimizer.step()
    return logits.detach()[0]


def test_an_object_goes_to_the_cells_inside_it_and_a_tiny_one_to_the_nearest():
    truth = objects([8, 8, 40, 40], [49, 49, 51, 51])
    predicted = torch.cat([CELLS[:, :2] - 16, CELLS[:, :2] + 16], 1)
    cells, owners, quality, is_best = assign(torch.full([64, 2], 0.5), predicted, CELLS, truth)
    large = CELLS[cells[owners == 0], :2]
    assert len(large) == 10
    assert ((large > 8) & (large < 40)).all()
    assert CELLS[cells[owners == 1], :2].tolist() == [[52, 52]]
    assert owners[is_best].tolist() == [0, 1]  # although four cells are equally good for the first
    assert quality.max() == pytest.approx(28**2 / (2 * 32**2 - 28**2))  # the best overlap


@pytest.mark.parametrize(("bins", "top"), [(8, None), (1, 10)])
def test_yolos_loss_is_least_where_the_cells_decode_to_the_object(bins, top):
    yolo = Yolo((), 2, bins, bool(top), top, keypoints=2, keypoint_values=3)
    truth = objects([10, 14, 43, 38], keypoints=[[[12, 30, 2], [0, 0, 0]]])
    logits = fitted(lambda x: yolo_losses(yolo, x, CELLS, [truth]), 1, 64, 4 * bins + 2 + 6)
    sides, scores, points = logits.tensor_split([4 * bins, 4 * bins + 2], 1)
    cell = int(scores[:, 0].argmax())
    distances = sides[cell] if bins == 1 else sides[cell].view(4, bins).softmax(1) @ torch.arange(8.0)
    box = CELLS[cell, :2].tile(2) + 8 * distances * torch.tensor([-1, -1, 1, 1])
    assert box.tolist() == pytest.approx([10, 14, 43, 38], abs=0.5)
    assert (CELLS[cell, :2] + 8 * (2 * points[cell, :2] - 0.5)).tolist() == pytest.approx([12, 30], abs=0.5)
    assert points[cell, 2] > 2 and points[cell, 5] < -2
    assert (scores[:, 1] < 0).all()
    assert (scores[:, 0] > 0).sum() == 1 if top else (scores[:, 0] > 0).sum() > 1


def test_images_without_objects_teach_that_there_are_none():
    logits = torch.zeros(1, 64, 6, requires_grad=True)
    loss = yolo_losses(Yolo((), 2, 1, False, None), logits, CELLS, [objects([0, 0, 64, 64], crowds=[True])])
    assert loss.item() == pytest.approx(0.5 * 128 * math.log(2))
    loss.backward()
    assert (logits.grad[..., 4:] > 0).all() and not logits.grad[..., :4].any()


PRIORS = torch.cat([CELLS[:, :2] - 12, CELLS[:, :2] + 12], 1) / 64


def test_each_object_has_a_prior_however_poor():
    matched, owners = match_priors(PRIORS, torch.tensor([[8.0, 8, 32, 32], [51, 51, 53, 53]]) / 64)
    assert 18 in matched[owners == 0]
    assert (owners == 1).sum() == 1


@pytest.mark.parametrize(
    ("is_softmax", "background", "moves_corners"), [(True, 0, False), (True, 2, True), (False, 0, False)]
)
def test_multibox_is_least_where_the_priors_decode_to_the_object(is_softmax, background, moves_corners):
    ssd, variances = (
        Ssd(0, 0, is_softmax, (), 3, background, False, moves_corners, True),
        torch.tensor([0.1, 0.1, 0.2, 0.2]),
    )
    priors = torch.cat([PRIORS, variances.expand(64, 4)], 1)
    logits = fitted(lambda x: ssd_losses(ssd, x, priors, [objects([10, 6, 33, 32])]), 1, 64, 7)
    scores = (logits[:, 4:].softmax(1) if is_softmax else logits[:, 4:].sigmoid())[:, int(background == 0)]
    offsets, prior = logits[18, :4] * variances, PRIORS[18] * 64
    centre, sides = 20 + 24 * offsets[:2], 24 * offsets[2:].exp()
    box = prior + 64 * offsets if moves_corners else torch.cat([centre - sides / 2, centre + sides / 2])
    assert box.tolist() == pytest.approx([10, 6, 33, 32], abs=0.2)
    assert scores[18] > 0.9 and scores.median() < 0.1


@pytest.mark.parametrize("progress", [0, 0.9])
def test_boxes_and_keypoints_follow_the_pixels_through_a_mosaic(progress):
    torch.manual_seed(0)
    image = ImageFormat("NCHW", 3, (64, 64), mean=(100.0,), scale=(50.0,), resize="letterbox", pad_value=20)
    pixels = np.full((60, 120, 3), 20, np.uint8)
    pixels[10:50, 30:60, 0] = pixels[10:50, 60:90, 1] = 220  # an object with a red left half and a green right half
    points = np.float32([[[45 / 120, 0.5, 2], [75 / 120, 0.5, 2]]])
    truth = Objects(np.float32([[0.25, 1 / 6, 0.75, 5 / 6]]), np.int64([1]), points, np.zeros(1, bool))
    targets = Targets.batch([Targets.of(truth, image.placement(60, 120))] * 24)
    mosaic = Mosaic(MosaicAugmentation(0.2, 0.4, mirrors=True, mosaic=0.5, flips=(1, 0)), image, targets, progress)
    sheets, counts, colours = mosaic.images(image.tensor(pixels).expand(24, -1, -1, -1)) * 50 + 100, [], set()
    for sheet, moved in zip(sheets, mosaic.targets(targets).images(), strict=True):
        is_lit, is_boxed = sheet[:2].sum(0) > 140, torch.zeros(64, 64, dtype=torch.bool)
        for (x1, y1, x2, y2), keypoints in zip(moved.boxes.round().int().tolist(), moved.keypoints, strict=True):
            assert is_lit[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all()
            is_boxed[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = True
            if keypoints[:, 2].all():
                assert keypoints[0, 0] < keypoints[1, 0]  # the left one stays the left one
                x, y = keypoints[0, :2].clamp(0, 63).int()
                colours.add(int(sheet[:, y, x].argmax()))
        assert is_boxed[is_lit].all() or not progress  # a mosaic may show remains that are too small to keep
        counts.append(len(moved.boxes))
    assert colours == {0, 1}
    assert max(counts) == 1 if progress else max(counts) > 2


def test_ranges_move_to_the_activations_and_keep_their_form():
    model, (x, _) = ovtorch.load(MODELS / "digits_int8.xml", quantized="trainable").train(), digits(64)
    quantizers = [module for module in model.modules() if isinstance(module, ActivationQuantizer)]
    first, second, third, last = quantizers[:4]
    for end in ("input", "output"):
        getattr(second, f"{end}_low").fill_(-100)  # with a zero point
        getattr(second, f"{end}_high").fill_(410)
        for each in (third, last):  # symmetric, and equal
            getattr(each, f"{end}_low").fill_(-128)
            getattr(each, f"{end}_high").fill_(127)
    peaks, before = {}, first.input_high.clone()
    for each in quantizers:
        each.register_forward_pre_hook(lambda module, args: peaks.update({module: args[0].max().item()}))
    with (ranges := MovingRanges(model)).observing():
        for _ in range(120):
            model(x)
            ranges.step()
    assert torch.equal(first.input_high, before)  # no trained weight leads to the image
    assert second.input_high.item() == pytest.approx(peaks[second], rel=0.02)
    zero_point = (255 * second.input_low / (second.input_low - second.input_high)).item()
    assert zero_point == pytest.approx(round(zero_point), abs=1e-3) and zero_point < 12
    assert third.input_high.item() == last.output_high.item() == pytest.approx(max(peaks[third], peaks[last]), rel=0.02)
    assert (third.input_low / third.input_high).item() == pytest.approx(-128 / 127)
