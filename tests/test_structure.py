"""Rules on the source that import-linter can't state."""

import ast
from collections import defaultdict, namedtuple
from pathlib import Path

import torch

SOURCE = Path(__file__).parents[1] / "ovtorch"


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_package_reads_the_private_names_of_another():
    homes, reads = defaultdict(set), []
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                    homes[name].add(package)
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    homes[name].add(package)
                case ast.Attribute(_, name) if is_private(name):
                    reads.append((package, name, f"{path.relative_to(SOURCE)}:{node.lineno}"))
                case ast.ImportFrom(module, names) if module.startswith("ovtorch"):
                    assert not any(is_private(alias.name) for alias in names), f"{path}:{node.lineno}"
    libraries = {*dir(torch.nn.Module()), *dir(torch.nn.modules.batchnorm), *dir(namedtuple("Tuple", ""))}
    foreign = [(name, place) for package, name, place in reads if homes[name] and package not in homes[name]]
    assert [read for read in foreign if read[0] not in libraries] == []
