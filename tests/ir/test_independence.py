"""A loaded model owes nothing to its files, its other callers or the models before it."""

import gc
import os
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch

import ovtorch
from tests.oracle import as_list
from tests.processes import finish, in_child, limit, start


def example(model, length=3):
    return [torch.rand([size or length for size in spec.shape]).mul(2).to(spec.dtype) for spec in model.inputs]


def fill(model, number):
    for parameter in model.parameters():
        torch.nn.init.constant_(parameter, number)
    return model


def numbers_in(model):
    return {number for parameter in model.parameters() for number in parameter.unique().tolist()}


@pytest.mark.parametrize("name", ["digits", "digits_int8", "loop_rnn"])
def test_a_model_outlives_its_files(sample, tmp_path, name):
    path = sample(name)
    weights, model, untouched = path.with_suffix(".bin"), ovtorch.load(path), ovtorch.load(sample(name, "kept.xml"))
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
    inputs = example(model)
    for harm in (lambda: weights.write_bytes(b"\xff" * 50_000), lambda: os.truncate(weights, 0), weights.unlink):
        harm()
        torch.testing.assert_close(model(*inputs), untouched(*inputs), rtol=0, atol=0)
    ovtorch.save(model, path)
    torch.testing.assert_close(ovtorch.load(path)(*inputs), untouched(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["digits_int8", "loop_rnn", "text_encoder"])
def test_threads_share_a_model(sample, name):
    model = ovtorch.load(sample(name))
    calls = [example(model, 1 + index % 7) for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda inputs: as_list(model(*inputs)), calls))
    torch.testing.assert_close(outputs, [as_list(model(*inputs)) for inputs in calls])


def test_two_savers_and_a_reader_never_mix_files(sample, tmp_path):
    path = sample("stateful_rnn")
    model = ovtorch.load(path)
    ovtorch.save(fill(model, 1), path)
    savers = [start(lambda n=n: [ovtorch.save(fill(model, n), path) for _ in range(150)]) for n in (1, 2)]
    try:
        seen = [numbers_in(ovtorch.load(place)) for place in (path, tmp_path) * 20]
    finally:
        assert [finish(saver) for saver in savers] == [0, 0]
    assert all(numbers in ({1}, {2}) for numbers in (*seen, numbers_in(ovtorch.load(path))))
    assert {file.name for file in tmp_path.iterdir()} == {"net.xml", "net.bin"}


@pytest.mark.parametrize("given", ["net.xml", "net.bin", "."])
def test_loading_undoes_a_save_that_was_killed(sample, tmp_path, given):
    path = sample("stateful_rnn")
    model = ovtorch.load(path)
    expected = numbers_in(model)

    def child():
        move = os.replace
        os.replace = lambda a, b: os.kill(os.getpid(), signal.SIGKILL) if Path(b) == path else move(a, b)
        ovtorch.save(fill(model, 7), path)

    assert in_child(child) == -signal.SIGKILL
    with pytest.warns(UserWarning, match="was interrupted. The earlier files are back"):
        assert numbers_in(ovtorch.load(tmp_path / given)) == expected


def test_a_full_disk_spares_the_only_copy(sample, tmp_path):
    path = sample()
    model, before = ovtorch.load(path), {file: file.read_bytes() for file in tmp_path.iterdir()}

    def child():
        limit(file_bytes=20_000)
        with pytest.raises(ovtorch.IRError, match="Free some space"):
            ovtorch.save(model, path)

    assert in_child(child) == 0
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def growth(work, count):
    """How many more objects, and how many more bytes, the process holds after `count` rounds."""

    def held(rounds):
        for _ in range(rounds):
            work()
        gc.collect()
        return len(gc.get_objects()), psutil.Process().memory_info().rss

    before, after = held(10), held(count)
    return after[0] - before[0], after[1] - before[1]


@pytest.mark.parametrize("name", ["digits", "stateful_rnn"])
def test_memory_is_flat_over_calls(sample, name):
    model = ovtorch.load(sample(name))
    inputs = example(model)
    objects, size = growth(lambda: model(*inputs), 1000)
    assert objects < 50
    assert size < 2 << 20


def test_memory_is_flat_over_loads(sample):
    path = sample("loop_rnn")
    objects, size = growth(lambda: ovtorch.load(path), 100)
    assert objects < 50
    assert size < 4 << 20


def test_a_dropped_model_frees_its_weights_at_once(sample):
    path = sample()
    gc.disable()
    try:
        weight = weakref.ref(next(ovtorch.load(path).parameters()))
        assert weight() is None
    finally:
        gc.enable()
