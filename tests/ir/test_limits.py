"""Files that ask for too much, loaded under a cap on memory and processor time."""

import sys

import pytest
import torch

import ovtorch
from ovtorch.ir import limits
from ovtorch.ir.files import write_graph
from tests.large_graphs import ADD, RELU, RESHAPE, Builder
from tests.mutations import SAMPLES, attempt, write_mutant
from tests.processes import in_child, limit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps the address space of a forked child")

BROADCAST = ("Broadcast", "v3")


@pytest.fixture(scope="module", autouse=True)
def warm():
    for path in SAMPLES:  # torch imports its meta kernels on first use
        ovtorch.load(path)


def assert_capped(path, outcome, message=""):
    def child():
        limit(more_memory=768 << 20, cpu_seconds=60)
        found, text = attempt(path)
        assert (found, message in text) == (outcome, True), text

    assert in_child(child) == 0


def net(inside):
    return f'<net version="11">{inside}</net>'


def nested(opening, closing, depth):
    return net(opening * depth + closing * depth)


def constants(count, size):
    data = f'<data element_type="u8" shape="{size}" offset="0" size="{size}"/><output><port id="0"/></output>'
    layers = (f'<layer id="{index}" type="Const" version="opset1">{data}</layer>' for index in range(count))
    return net(f"<layers>{''.join(layers)}</layers>")


LAUGHS = "".join(f'<!ENTITY e{index + 1} "{f"&e{index};" * 10}">' for index in range(10))
EXCESSES = {
    "500,001 layers": lambda: net(f"<layers>{'<layer/>' * (limits.LAYERS + 1)}</layers>"),
    "more XML elements than 0 layers need": lambda: net(f"<rt_info>{'<a/>' * 10_000_000}</rt_info>"),
    "more XML attributes": lambda: net(("<a " + " ".join(f'a{index}=""' for index in range(200)) + "/>") * 5001),
    "17 levels of bodies": lambda: nested(
        '<layers><layer id="0" type="Loop" version="opset5"><body>', "</body></layer></layers>", 17
    ),
    "nested more deeply": lambda: nested("<rt_info>", "</rt_info>", limits.ELEMENT_DEPTH),
    "elements nested more deeply": lambda: nested("<rt_info>", "</rt_info>", 100_000),
    "100,000 attributes": lambda: net("<info " + " ".join(f'a{index}=""' for index in range(100_000)) + "/>"),
    "65 axes": lambda: constants(1, 1).replace('shape="1"', f'shape="{",".join("1" * 65)}"'),
    "bytes of constants from a file of 1,048,576": lambda: constants(2000, 1 << 20),
    "the constants need 1,000,000,000,000": lambda: constants(1, 10**12),
    "declares XML entities": lambda: '<!DOCTYPE net [<!ENTITY e "x">]><net version="11" name="&e;"/>',
    "ntit": lambda: f'<!DOCTYPE net [<!ENTITY e0 "ha">{LAUGHS}]><net version="11" name="&e10;"/>',
}


@pytest.mark.parametrize("message", EXCESSES)
def test_excesses_are_refused(tmp_path, message):
    (tmp_path / "net.xml").write_text(EXCESSES[message]())
    (tmp_path / "net.bin").write_bytes(bytes(1 << 20))
    assert_capped(tmp_path / "net.xml", "IRError", message)


def test_the_allowance_of_elements_grows_with_the_layers(sample, monkeypatch):
    monkeypatch.setattr(limits, "ELEMENTS", 10)
    assert ovtorch.load(sample("text_encoder")).outputs


def test_a_huge_file_is_not_read_whole(tmp_path):
    with (tmp_path / "net.xml").open("wb") as file:
        file.write(b"<net>".ljust(5000))
        file.truncate(8 << 30)
    assert_capped(tmp_path / "net.xml", "IRError", "more bytes of XML")


def test_no_other_file_is_read(sample, tmp_path):
    path = sample()
    clean = path.read_text()
    (tmp_path / "other.dtd").write_text("this would be a syntax error")
    (tmp_path / "other.txt").write_text("private")
    path.write_text(clean.replace("<net ", f'<!DOCTYPE net SYSTEM "{tmp_path}/other.dtd"><net '))
    assert ovtorch.load(path).outputs
    entity = f'<!DOCTYPE net [<!ENTITY e SYSTEM "{tmp_path}/other.txt">]>'
    path.write_text(clean.replace("<net ", f"{entity}<net ").replace("</net>", "<rt_info><a>&e;</a></rt_info></net>"))
    with pytest.raises(ovtorch.IRError, match="declares XML entities"):
        ovtorch.load(path)


def filled(graph, shape, value=1.0):
    return graph.layer(BROADCAST, graph.constant(value), graph.constant(shape))


def one_huge_constant(graph):
    return graph.layer(RELU, filled(graph, [10**6, 10**6]))


def many_large_constants(graph):
    value = filled(graph, [2048, 2048])
    for _ in range(500):
        value = graph.layer(RELU, value)
    return value


def huge_padding_inside_an_op(graph):
    window = {"kernel": "1,1", "strides": "99999,99999", "pads_begin": "99999,99999", "pads_end": "0,0"}
    return graph.layer(("MaxPool", "v1"), graph.constant([[[[1.0]]]]), **window)


def endless_convolution(graph):
    image, kernel = filled(graph, [1, 1, 2048, 2048]), filled(graph, [1, 1, 1024, 1024])
    return graph.layer(("Convolution", "v1"), image, kernel, strides="1,1")


def squared_sizes(graph):
    sizes = graph.layer(("ShapeOf", "v3"), graph.input("?,3"), output_type="i64")
    for _ in range(60):
        sizes = graph.layer(("Multiply", "v1"), sizes, sizes)
    return sizes


def huge_input(graph):
    return graph.layer(ADD, graph.input("1000000,1000000"), graph.constant(1.0))


def huge_list_of_sizes(graph):
    return graph.layer(RESHAPE, graph.input("1"), filled(graph, [1 << 22], 1), special_zero="false")


def growing_rank(graph):
    value = graph.input()
    for _ in range(100):
        value = graph.layer(("Unsqueeze", "v0"), value, graph.constant([0]))
    return value


def scales_of_scales(graph):
    value, codes = graph.constant([1.0, 1.0]), torch.ones(2, dtype=torch.int8)
    for _ in range(400):
        floats = graph.layer(("Convert", "v0"), graph.constant(codes), destination_type="f32")
        value = graph.layer(("Multiply", "v1"), floats, value)
    return value


def huge_sizes_for_a_faulty_layer(graph):
    return graph.layer(("Col2Im", "v15"), graph.input("1,12,5"), graph.constant([2**45, 3]), graph.constant([2, 2]))


def endless_split(graph):
    return graph.layer(("Split", "v1"), graph.input(), graph.constant(0), num_splits=str(10**9))


DEMANDS = {
    **dict.fromkeys([one_huge_constant, many_large_constants, huge_padding_inside_an_op], ""),
    **dict.fromkeys([endless_convolution, squared_sizes, huge_input, scales_of_scales], ""),
    huge_sizes_for_a_faulty_layer: "",
    huge_list_of_sizes: "numbers in a list of sizes",
    growing_rank: "65 axes",
    endless_split: "num_splits must be from 1 to",
}


@pytest.mark.parametrize("make", DEMANDS)
def test_small_files_that_describe_much_work(tmp_path, make):
    graph = Builder()
    graph.output(make(graph))
    write_graph(graph, tmp_path / "net.xml")
    assert_capped(tmp_path / "net.xml", "IRError" if DEMANDS[make] else "model", DEMANDS[make])


def test_what_is_beyond_the_budget_is_computed_in_the_call(tmp_path, monkeypatch):
    graph = Builder()
    value = filled(graph, [50, 50])
    for _ in range(5):
        value = graph.layer(ADD, value, value)
    graph.output(value)
    write_graph(graph, tmp_path / "net.xml")
    folded = ovtorch.load(tmp_path / "net.xml")
    monkeypatch.setattr(limits, "FOLDED_IN_ALL", 3 * 2500)
    partly = ovtorch.load(tmp_path / "net.xml")
    assert (folded.code.count("+"), partly.code.count("+")) == (0, 3)
    assert torch.equal(folded(), partly())
    assert torch.equal(partly(), torch.full((50, 50), 32.0))


def test_mutated_files_give_a_model_or_an_error(tmp_path):
    def child():
        limit(more_memory=1 << 30)
        outcomes = {seed: attempt(write_mutant(SAMPLES, seed, tmp_path / "net.xml")) for seed in range(150)}
        assert {outcome for outcome, _ in outcomes.values()} == {"model", "IRError"}, outcomes

    assert in_child(child) == 0
