"""The bytes are those that each release writes for these values, or reads as them."""

import pickle

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
import torch
from lxml import etree

import ovtorch
from tests.graphs import parameter, write
from tests.oracle import core, run_runtime

OLD = {
    "u3": ("2026.4.1", [1, 2, 3, 4, 5, 6, 7, 0, 7], "6c6c1ec00080"),
    "u6": ("2026.0.0", [1, 2, 35, 63, 17], "123f0b100040"),
    "u2": ("2025.2.0", [0, 3, 2, 1], "39"),
    "u4": ("2023.1.0", [1, 2, 3], "1230"),
    "i4": ("2023.1.0", [-1, 2, -8], "f280"),
}
CURRENT = {"u3": "2026.5.0", "u6": "2026.5.0", "u2": "2025.3.0", "u4": "2023.2.0", "i4": "2023.2.0"}


def converted_by(release):
    return f'<Runtime_version value="{release}-1-abc"/>'


def file_of(folder, name, values, rt_info="", packed=None):
    x = parameter([len(values)])
    codes = ov.op.Constant(getattr(ov.Type, name), ov.Shape([len(values)]), values)
    tree = etree.parse(path := write(folder, x + ops.convert(codes, "f32"), [x]))
    tree.getroot().replace(tree.find("rt_info"), etree.fromstring(f"<rt_info>{rt_info}</rt_info>"))
    if packed:
        path.with_suffix(".bin").write_bytes(bytes.fromhex(packed))
        tree.find(".//data[@offset]").set("size", str(len(packed) // 2))
    tree.write(path)
    return path


def assert_stays(model, values, folder):
    """In the model, a pickle of it, and the saved file in ovtorch and in the runtime."""
    x = torch.zeros(len(values))
    ovtorch.save(model, saved := folder / "saved.xml")
    for each in (model, pickle.loads(pickle.dumps(model)), ovtorch.load(saved)):
        assert each(x).tolist() == values
    assert run_runtime(saved, [x])[0].tolist() == values


@pytest.mark.parametrize("name", OLD)
def test_an_old_layout_is_read_as_its_release_did(name, tmp_path):
    release, values, packed = OLD[name]
    with pytest.warns(UserWarning, match=f"older OpenVINO packed this model's {name}"):
        model = ovtorch.load(file_of(tmp_path, name, values, converted_by(release), packed))
    assert_stays(model, values, tmp_path)


@pytest.mark.parametrize("name", OLD)
def test_the_last_writer_counts_before_the_converter(name, tmp_path):
    release, values, _ = OLD[name]
    rt_info = f'{converted_by(release)}<info name="OpenVINO Runtime" value="{CURRENT[name]}"/>'
    assert_stays(ovtorch.load(file_of(tmp_path, name, values, rt_info)), values, tmp_path)


def test_weight_compression_is_newer_than_an_old_conversion(tmp_path):
    rt_info = (
        converted_by("2023.0.0") + '<nncf><weight_compression><mode value="int4_asym"/></weight_compression></nncf>'
    )
    assert_stays(ovtorch.load(file_of(tmp_path, "u4", [1, 2, 3], rt_info)), [1, 2, 3], tmp_path)


def test_without_a_record_the_size_can_tell(tmp_path):
    _, values, packed = OLD["u3"]
    assert_stays(ovtorch.load(file_of(tmp_path, "u3", values)), values, tmp_path)
    with pytest.warns(UserWarning, match="older OpenVINO"):
        model = ovtorch.load(file_of(tmp_path, "u3", values, packed=packed))
    assert_stays(model, values, tmp_path)


def test_a_layout_that_nothing_tells_is_refused_until_it_is_stated(tmp_path):
    path = file_of(tmp_path, "u6", [1, 2, 35, 63], packed="123f0b")
    with pytest.raises(ovtorch.IRError, match="doesn't say which release wrote it"):
        ovtorch.load(path)
    path.write_text(path.read_text().replace("<net ", '<net ovtorch_packing="2026.0" '))
    with pytest.warns(UserWarning, match="older OpenVINO"):
        model = ovtorch.load(path)
    assert_stays(model, [1, 2, 35, 63], tmp_path)


@pytest.mark.filterwarnings("ignore:An older OpenVINO")
@pytest.mark.parametrize("rt_info", ["", converted_by("2025.0.0")])
def test_a_model_in_memory_has_the_layout_of_its_runtime(rt_info, tmp_path):
    values = np.arange(8).tolist()
    assert_stays(ovtorch.load(core().read_model(file_of(tmp_path, "u3", values, rt_info))), values, tmp_path)
