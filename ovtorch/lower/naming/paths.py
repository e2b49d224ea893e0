"""Module paths from the names that converters give to layers and constants."""

import re

from ovtorch.ir.opsets import OPSETS
from ovtorch.program.identifiers import identifier
from ovtorch.program.nodes import Path

MAX_DEPTH = 16
_OP_WORDS = {op_type.lower() for op_type in OPSETS} | {
    *("addv", "batchnormalization", "biasadd", "cast", "concatv", "const", "conv", "convtranspose", "copy"),
    *("depthwiseconv", "div", "flatten", "fused", "fusedbatchnorm", "fusedbatchnormv", "gemm", "globalaveragepool"),
    *("instancenormalization", "layernormalization", "leakyrelu", "mean", "mul", "pow", "readvariableop", "realdiv"),
    *("resize", "shape", "sub", "withoutbiases"),
}
_TITLE_WORDS = {
    "attn": "Attention",
    "dfl": "DFL",
    "emb": "Embedding",
    "ffn": "FFN",
    "lm": "LM",
    "mlp": "MLP",
    "se": "SE",
}
_FOLDED_NORMS = {"normalization": "convolution", **dict.fromkeys(("batch_norm", "batchnorm", "norm", "bn"), "conv")}


def layer_path(name: str) -> Path | None:
    """The module path in a layer's name; None if it has none, as in `Multiply_1234`."""
    if name.startswith(("aten::", "prim::")):
        return ()
    if re.match(r"\w+/(aten|prims|<built-in)[. ]", name):  # from torch.export, which names calls and not modules
        return None
    if name.startswith("__module."):
        return _split(name.removeprefix("__module.").partition("/")[0])
    parts = [part for part in re.split("[;:]", name)[0].split("/") if part]
    if name.startswith("/"):  # ONNX: the last part is the op, and a Sequential's children repeat its name
        scopes = parts[:-1] if len(parts) < 2 or not _is_generated(parts[-2]) else parts[:-2]
        following = [*scopes[1:], ""]
        return _split(".".join(a for a, b in zip(scopes, following, strict=False) if not b.startswith(f"{a}.")))
    if parts and (parts[0].isdigit() or (_is_generated(parts[0]) and re.search(r"\d|^[A-Za-z]+$", parts[0]))):
        return None
    while len(parts) > 1 and (_is_generated(parts[-1]) or parts[-1].startswith(("fq_", "variance"))):
        parts.pop()
    return _split(".".join(parts)) or None


def constant_path(name: str) -> Path | None:
    """The path in the name of a Const that was an attribute of a module, such as `self.embeddings.cls_token`."""
    name = name.removesuffix("_compressed")
    return _split(name.removeprefix("self.")) if re.fullmatch(r"self(\.\w+)+|(\w+\.)+(weight|bias)", name) else None


def before_batch_norm(name: str) -> str:
    """A convolution with BatchNorm folded in is named after the norm. This is what it was likely called itself."""
    if name.isdigit():
        return str(max(int(name) - 1, 0))
    return next((name.replace(old, new) for old, new in _FOLDED_NORMS.items() if old in name), name)


def block_name(path: Path) -> str:
    """`fire2` is a Fire, `encoder.layers.0` an EncoderLayer, and `layer1.0` a Block."""
    names = [name for name in path if not name.isdigit()]
    if not names:
        return "Block" if path else "Net"
    stem, parent = _camel(names[-1]), _camel(names[-2]) if names[1:] else ""
    if not path[-1].isdigit():
        return stem + parent if stem == "Self" else stem
    if names[-1][-1].isdigit() or stem in ("Model", "Features", "H"):
        return "Block"
    stem = stem.removesuffix("s")
    return parent + stem if stem in ("Layer", "Block") and parent in ("Encoder", "Decoder") else stem


def _camel(name: str) -> str:
    """Without the numbers that count instances. Those of `conv_3x3` and `mobilenet_v2` stay."""
    words = [word if re.search(r"\dx\d|^v\d", word) else re.sub(r"\d+", "", word) for word in name.split("_")]
    title = "".join(_TITLE_WORDS.get(word, word[:1].upper() + word[1:]) for word in words)
    return identifier(title) if title[:1].isalpha() else "Block"


def _is_generated(part: str) -> bool:
    match = re.match(r"[A-Z][A-Za-z]*?(?=[123]D|[^A-Za-z]|$)", part)
    return match is not None and match[0].lower() in _OP_WORDS


def _split(dotted: str) -> Path:
    return tuple(identifier(part) for part in dotted.split(".")[-MAX_DEPTH:] if part)
