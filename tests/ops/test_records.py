"""The tests that run over every op's record. OVTORCH_TEST_EXAMPLES sets how many cases each draws."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import ovtorch
from ovtorch.ir.opsets import OPSETS
from ovtorch.ops.registry import STRUCTURAL, Registry, is_builtin
from tests.ops.cases import check_gradients, check_meta, check_values
from tests.ops.records import all_records

EXAMPLES = int(os.environ.get("OVTORCH_TEST_EXAMPLES", "10"))
RECORDS = list(all_records().values())


def for_each(records):
    return pytest.mark.parametrize("record", records, ids=[record.name for record in records])


def for_cases(record, count, check, for_gradients=False):
    """Call `check(case, seed)` on `count` cases. They are small already, so a failing one is shown as it is."""

    @settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    # Hypothesis exhausts this range. From a wider one it would draw numbers that it finds in our source files, so any
    # edit could reach a case on which the plugin crashes. scripts/fuzz_ops.py survives those, and goes further.
    @given(st.integers(0, count - 1))
    def run(seed):
        case = record.draw(seed, for_gradients)
        note(f"{record.name}, seed {seed}: {case}")
        check(case, seed)

    run()


def runs_on_meta(record):
    op_class, case = Registry().classes.get((record.op_type, record.version)), record.draw(0)
    return op_class and not op_class.data_dependent and case.model is None and "String" not in record.op_type


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@for_each(RECORDS)
def test_matches_the_oracle_and_changes_nothing(record, folder):
    for_cases(record, EXAMPLES, lambda case, seed: check_values(record, case, folder, seed))


@for_each([record for record in RECORDS if runs_on_meta(record)])
def test_shapes_need_no_values(record, folder):
    for_cases(record, 1 + EXAMPLES // 3, lambda case, _: check_meta(record, case, folder))


@for_each([record for record in RECORDS if record.differentiable])
def test_gradients(record, folder):
    checked = []
    for_cases(record, 1 + EXAMPLES // 3, lambda case, _: checked.append(check_gradients(record, case, folder)), True)
    assert any(checked), "no case had a float input and a float output"


def test_every_built_in_op_has_a_record():
    built_in = {key for key, op_class in Registry().classes.items() if is_builtin(op_class)}
    assert sorted(built_in - STRUCTURAL - set(all_records())) == []


def test_every_op_of_every_opset_is_registered():
    pairs = {(op_type, version) for op_type, versions in OPSETS.items() for version in versions}
    assert len(pairs) == 249
    assert sorted(pairs - ovtorch.supported_ops()) == []
