"""Every op runs in a cast model and under autocast, where its float inputs come in different dtypes."""

import numpy as np
import pytest
import torch

import ovtorch
from ovtorch.nn.introspection import adapters_of, anchor_of
from tests.ops.cases import save_case
from tests.ops.records import all_records
from tests.oracle import as_list

pytestmark = pytest.mark.slow
RECORDS = [record for record in all_records().values() if "String" not in record.op_type]


def dtypes(outputs, floats):
    return [floats if output.is_floating_point() else output.dtype for output in as_list(outputs)]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_runs_in_bf16(record, tmp_path):
    cases = [record.draw(seed) for seed in range(8)]
    case = max(cases, key=lambda case: sum(value.dtype == np.float32 for value in case.values))
    model, feeds = ovtorch.load(save_case(record, case, tmp_path)), [torch.from_numpy(x.copy()) for x in case.feeds]
    expected = dtypes(model(*feeds), torch.bfloat16)
    admitted = [adapter.admit(x, anchor_of(model)) for adapter, x in zip(adapters_of(model), feeds, strict=True)]
    for index in [index for index, x in enumerate(admitted) if x.dtype == torch.float32]:
        with torch.autocast("cpu"):  # as if a Linear had made this input
            model._forward()(model, *(x.bfloat16() if i == index else x for i, x in enumerate(admitted)))
    outputs = model.bfloat16()(*feeds)
    assert [output.dtype for output in as_list(outputs)] == expected
