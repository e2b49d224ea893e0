"""Bad files get an error that names the cause and the remedy."""

import io
import os
import re
import struct
import warnings

import pytest
import torch

import ovtorch
from ovtorch import IRError
from ovtorch.ir.files import open_graph, write_graph
from ovtorch.ir.packing import decode_strings
from ovtorch.ir.weights import fingerprint
from tests.large_graphs import RELU, Builder

DOWNLOADS = {
    "Git LFS pointer. Run `git lfs pull`": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n",
    "web page. Download": b"\n\n<!DOCTYPE html>\n<html lang=en><body><br>" + b"Sign in " * 9000,
    "a web page": b'<?xml version="1.0"?><html><body/></html>',
    "server's error message": b"Entry not found",
}
FORMATS = {
    "empty": b"",
    "an ONNX model. Convert it with `ovc`": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\x00",
    "a compiled blob": b"\x30\0\0\0\0\0\0\0<cnndata><outputs/></cnndata><net/>",
    "binary data": bytes(range(256)),
    "an archive or a PyTorch file": b"PK\x03\x04\0\0",
    "its root element is 'annotation'": b"<annotation/>",
    "IR v7; ovtorch reads v10 and v11": b'<net version="7"><layers/></net>',
}
DAMAGE = {
    "names layer 99, which does not exist": ('from-layer="0"', 'from-layer="99"'),
    "names port 7 of layer 'x'": ('from-port="0"', 'from-port="7"'),
    "cycle through layer 'first'": ('from-layer="0" from-port="0"', 'from-layer="2" from-port="1"'),
    "a cycle through layer 'first'": ('from-layer="0" from-port="0"', 'from-layer="1" from-port="1"'),
    "its id 1 is also that of layer 'first'": ('<layer id="2"', '<layer id="1"'),
    r"8 bytes at offset 0 cannot hold f32\[3\]": ('shape="2" offset', 'shape="3" offset'),
    "no edge leads to input port 0 of layer 'first'": ('<edge from-layer="0"', '<ignored from-layer="0"'),
    "is no 64-bit integer": ('offset="0"', f'offset="{2**64}"'),
    "'3..2' is no shape": ('shape="1,2"', 'shape="3..2"'),
    r"layer 'first' \(Add\): this op cannot take 1 inputs": ('type="ReLU"', 'type="Add"'),
}


@pytest.mark.parametrize("cause", DOWNLOADS | FORMATS)
def test_other_things_in_place_of_the_xml(sample, cause):
    path = sample()
    path.write_bytes((DOWNLOADS | FORMATS)[cause])
    with pytest.raises(IRError, match=f"net.xml.*{cause}"):
        ovtorch.load(path)


@pytest.mark.parametrize("cause", DOWNLOADS)
def test_other_things_in_place_of_the_bin(sample, cause):
    path = sample()
    path.with_suffix(".bin").write_bytes(DOWNLOADS[cause])
    with pytest.raises(IRError, match=f"net.bin' is .*{cause}"):
        ovtorch.load(path.parent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_truncated_xml_names_the_line(sample, encoding):
    path = sample()
    path.write_text("\n".join(path.read_text().splitlines()[:40]), encoding)
    with pytest.raises(IRError, match=r"breaks at line 40 .* download or convert it again"):
        ovtorch.load(path)


@pytest.mark.parametrize("cause", DAMAGE)
def test_damaged_graphs(tmp_path, cause):
    graph, path = Builder(), tmp_path / "net.xml"
    graph.output(graph.layer(RELU, graph.layer(RELU, graph.input(), name="first")), graph.constant([1.0, 2.0]))
    write_graph(graph, path)
    path.write_text(path.read_text().replace(*DAMAGE[cause], 1))
    with pytest.raises(IRError, match=cause):
        ovtorch.load(path)


@pytest.mark.parametrize("header", [(3, 0, 1, 2), (2, 0, 2, 1), (2, 0, 1, 9), (2, -1, 1, 2), (2,)])
def test_strings_that_do_not_fit_their_bytes(header):
    def raw(numbers):
        return torch.tensor([*struct.pack(f"<{len(numbers)}i", *numbers), *b"ab"], dtype=torch.uint8)

    assert decode_strings(raw((2, 0, 1, 2)), (2,)).tolist() == ["a", "b"]
    with pytest.raises(IRError, match="do not hold 2 strings"):
        decode_strings(raw(header), (2,))


def test_a_port_map_that_names_no_input(sample):
    path = sample("loop_rnn")
    path.write_text(path.read_text().replace('external_port_id="3"', 'external_port_id="9"'))
    with pytest.raises(IRError, match="names input 9 at line"):
        ovtorch.load(path)


def test_paths_that_lead_to_no_model(sample, tmp_path):
    sample()
    (tmp_path / "empty").mkdir()
    (tmp_path / "gone.xml").symlink_to(tmp_path / "blob")
    os.mkfifo(tmp_path / "pipe")
    causes = {"net": "Did you mean 'net.xml'", "empty": "no IR in", "gone.xml": "is a link to", "pipe": "is a pipe"}
    for name, cause in (causes | {"n" * 300: "too long", "a\0b": "expected the path"}).items():
        with pytest.raises(IRError, match=cause):
            ovtorch.load(tmp_path / name)
    with pytest.raises(IRError, match="Check the path in weights="):
        ovtorch.load(tmp_path / "net.xml", weights=tmp_path / "other.bin")


def test_a_short_or_missing_bin(sample):
    weights = sample().with_suffix(".bin")
    os.truncate(weights, 1000)
    with pytest.raises(IRError, match="has 1,000 bytes, but the constants need 38,372: it is cut short"):
        ovtorch.load(weights)
    weights.unlink()
    with pytest.raises(IRError, match=r"net.bin' is missing. Put it beside"):
        ovtorch.load(weights.with_suffix(".xml"))


def test_the_bin_of_a_wider_precision(sample):
    path = sample("digits_int8")
    sample("digits", "wide.xml").with_suffix(".bin").replace(path.with_suffix(".bin"))
    with pytest.raises(IRError, match="has 38,372 bytes, but the constants end at 19,848"):
        ovtorch.load(path)


@pytest.mark.parametrize(("extra", "named", "warns"), [(64, False, 0), (1000, False, 1), (99_000, True, 1)])
def test_a_bin_with_more_than_the_xml_uses_can_be_right(sample, extra, named, warns):
    weights = sample().with_suffix(".bin")
    expected = ovtorch.load(weights).state_dict()
    weights.write_bytes(weights.read_bytes() + bytes(extra))
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = ovtorch.load(weights, weights=weights if named else None)
    torch.testing.assert_close(model.state_dict(), expected)
    assert sum("may belong to another model" in str(warning.message) for warning in caught) == warns


def test_the_bin_of_another_save(sample, tmp_path):
    model = ovtorch.load(sample())
    ovtorch.save(model, tmp_path / "before.xml")
    with torch.no_grad():
        next(model.parameters()).view(-1)[0] = 8
    ovtorch.save(model, tmp_path / "after.xml")
    weights = (tmp_path / "after.bin").replace(tmp_path / "before.bin")
    with pytest.raises(IRError, match=r"is not the one that was saved with this .xml.* name it with weights="):
        ovtorch.load(tmp_path / "before.xml")
    with pytest.warns(UserWarning, match="is not the one"):
        chosen = ovtorch.load(tmp_path / "before.xml", weights=weights)
    torch.testing.assert_close(chosen.state_dict(), model.state_dict())


def test_the_runtime_does_not_carry_the_fingerprint_to_other_weights(sample):
    import openvino as ov

    path = sample()
    ovtorch.save(ovtorch.load(path), path)
    ov.save_model(ov.Core().read_model(path), path.with_name("half.xml"), compress_to_fp16=True)
    assert "ovtorch_weights" in path.read_text()
    assert "ovtorch_weights" not in path.with_name("half.xml").read_text()


@pytest.mark.parametrize("size", [1, 65_536, 65_537, 200_000])
def test_the_fingerprint_of_a_small_file_covers_every_byte(size):
    changed = [bytes(at) + b"\1" + bytes(size - at - 1) for at in {0, size // 3, size // 2, size - 1}]
    assert len({fingerprint(io.BytesIO(data)) for data in (bytes(size), *changed)}) == len(changed) + 1


def test_weights_that_change_during_loading(sample):
    weights = sample().with_suffix(".bin")
    with pytest.raises(IRError, match="rewritten while it was being read"), open_graph(weights):
        weights.write_bytes(bytes(10))


def test_messages_hold_no_control_characters_and_stay_short(sample):
    path = sample()
    hostile = f'name="&#x9b;2J&#x202e;{"x" * 100_000}" type="&#x9b;31m&#13;"'
    path.write_text(re.sub('name="[^"]*" type="ReLU"', hostile, path.read_text()))
    with pytest.raises(IRError, match=r"\\x9b31m\\r") as refusal:
        ovtorch.load(path)
    assert all(line.isprintable() and len(line) < 3000 for line in str(refusal.value).split("\n"))
    assert str(IRError("torch said \x1b[2J")) == r"torch said \x1b[2J"
