"""Every op in a file: as torch's own function where it has one, and as the class that is carried there."""

import os
import random
from contextlib import suppress

import pytest
import torch

import ovtorch
from tests.ops.cases import assert_same, run_model, save_case
from tests.ops.records import all_records
from tests.source.files import assert_passes_ruff, from_source

SEEDS = range(int(os.environ.get("OVTORCH_TEST_SOURCE_EXAMPLES", "1")))
RECORDS = [record for record in all_records().values() if "String" not in record.op_type]


@pytest.mark.slow
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_an_op_computes_the_same_in_the_file(tmp_path, record):
    for seed in SEEDS:
        case = record.draw(seed)
        if any(value.dtype.kind in "OUS" for value in case.values):
            continue
        path = save_case(record, case, tmp_path)
        if record.dynamic and seed % 2 == 0:
            with suppress(RuntimeError):  # the runtime builds some ops only with fixed sizes
                path = save_case(record, case, tmp_path, random.Random(seed))
        model = ovtorch.load(path)
        torch.manual_seed(0)
        expected = run_model(model, case)
        for literal in (False, True):
            net = from_source(model, tmp_path, literal=literal)
            torch.manual_seed(0)
            try:
                actual = run_model(net, case)
            except (IndexError, RuntimeError):
                if literal or not record.op_type.startswith("Gather"):  # torch refuses what is out of range
                    raise
                continue
            assert_same(actual, expected, rtol=1e-5, atol=1e-6)
        assert_passes_ruff(tmp_path / "net.py")
