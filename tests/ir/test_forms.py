"""Files as people have them give the same model as clean ones."""

import re

import pytest
import torch
from lxml import etree

import ovtorch
from tests.graphs import assert_matches_runtime
from tests.oracle import as_list
from tests.processes import as_plain_user, in_child

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def inputs_for(model):
    torch.manual_seed(0)
    return [torch.rand([size or 3 for size in spec.shape]) for spec in model.inputs]


def essence(path, **options):
    model = ovtorch.load(path, **options)
    outputs = as_list(model(*inputs_for(model)))
    return model.code, list(model.state_dict()), model.inputs, model.outputs, [y.tolist() for y in outputs]


def reversed_layers(text):
    """Inputs and outputs keep their places, since their order means something."""
    net = etree.fromstring(text.encode())
    for parent in net.xpath("//layers | //edges"):
        parent[:0] = [child for child in reversed(parent) if child.get("type") not in ("Parameter", "Result")]
    return etree.tostring(net)


def recased(change):
    names = "type|version|precision|element_type|destination_type|output_type|auto_pad|auto_broadcast|keep_dims|purpose"
    names += "|transpose_a|transpose_b|special_zero|rounding_type"
    return lambda text: re.sub(rf' ({names})="(.*?)"', lambda m: f' {m[1]}="{change(m[2])}"', text).encode()


FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 declared": lambda text: text.replace('"1.0"?>', '"1.0" encoding="UTF-16"?>').encode("utf-16"),
    "one line": lambda text: re.sub(r">\s+<", "><", text).encode(),
    "spread out": lambda text: re.sub(r"<dim>(.*?)<", r"<dim>\n \1\n<", text).replace('" ', '"\n ').encode(),
    "single quotes": lambda text: text.replace('"', "'").encode(),
    "comments": lambda text: re.sub("(<dim>|<layers>|<input>)", r"\1<!-- <layer> -->", text).encode(),
    "doctype": lambda text: text.replace("<net ", "<!DOCTYPE net>\n<net ").encode(),
    "upper case": recased(str.upper),
    "lower case": recased(str.lower),
    "layers reversed": reversed_layers,
}


@pytest.mark.parametrize("name", ["digits", "loop_rnn"])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_xml(sample, name, form):
    path = sample(name)
    expected = essence(path)
    path.write_bytes(FORMS[form](path.read_text()))
    assert essence(path) == expected


@pytest.mark.parametrize("form", ["upper case", "lower case"])
def test_saving_spells_layers_as_the_runtime_needs(sample, form):
    path = sample("loop_rnn")
    path.write_bytes(FORMS[form](path.read_text()))
    model = ovtorch.load(path)
    ovtorch.save(model, path)
    assert_matches_runtime(model, path, inputs_for(model))


@pytest.mark.parametrize(
    ("xml", "weights"), [("NET.XML", "NET.BIN"), ("net.XML", "net.bin"), ("mé v1.2 [模型].xml", "mé v1.2 [模型].bin")]
)
def test_names_of_files(sample, xml, weights):
    path = sample(to="a folder.v2 [é]/clean.xml")
    expected, folder = essence(path), path.parent
    path.rename(folder / xml)
    path.with_suffix(".bin").rename(folder / weights)
    assert essence(folder / xml) == essence(str(folder / weights)) == essence(folder) == expected
    ovtorch.save(ovtorch.load(folder), folder / xml)
    assert {file.name for file in folder.iterdir()} == {xml, weights}


def test_the_home_folder(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    expected = essence(sample())
    ovtorch.save(ovtorch.load("~/net.xml"), "~/copy.xml")
    assert essence(tmp_path / "copy.xml") == expected


def test_a_read_only_folder(sample, tmp_path):
    expected = essence(sample())
    tmp_path.chmod(0o555)

    def child():
        as_plain_user(tmp_path)
        assert essence("net.xml") == expected

    assert in_child(child) == 0


def test_a_link_to_the_xml_alone(sample, tmp_path):
    path = sample(to="v3/net.xml")
    (tmp_path / "latest.xml").symlink_to(path)
    assert essence(tmp_path / "latest.xml") == essence(path)


def test_a_folder_from_the_hub(sample, tmp_path):
    """Links into a store of blobs, with tokenizer IRs and other files beside the model."""
    expected, folder = essence(sample()), sample("loop_rnn", "snapshot/openvino_tokenizer.xml").parent
    sample("loop_rnn", "snapshot/openvino_detokenizer.xml")
    for suffix, blob in ((".xml", "a1"), (".bin", "b2")):
        (folder / f"openvino_model{suffix}").symlink_to((tmp_path / f"net{suffix}").rename(tmp_path / blob))
    others = {"config.json": "{}", "labels.xml": "<labels/>", "._openvino_model.xml": "\0\5"}
    for name, text in others.items():
        (folder / name).write_text(text)
    assert essence(folder) == expected


def test_a_model_in_a_subfolder(sample, tmp_path):
    assert essence(sample(to="openvino/openvino_model.xml")) == essence(tmp_path)


@pytest.mark.parametrize(
    "names",
    [("openvino_decoder_model.xml", "openvino_encoder_model.xml"), ("FP16/net.xml", "FP32/net.xml")],
)
def test_several_models_are_listed(sample, tmp_path, names):
    for name in (*names, "openvino_tokenizer.xml"):
        sample(to=name)
    with pytest.raises(ovtorch.IRError, match=f"holds 2 models: '{names[0]}', '{names[1]}'. Pass the path of one"):
        ovtorch.load(tmp_path)
