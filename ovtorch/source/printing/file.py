"""The text of a model's file."""

import ast
import subprocess
import textwrap
from collections.abc import Iterator

import ruff
from torch import nn

from ovtorch.source import templates
from ovtorch.source.carrying.library import Library
from ovtorch.source.draft import Draft
from ovtorch.source.parts import REQUIRED, Definition
from ovtorch.source.printing.expressions import FileExpressions
from ovtorch.source.printing.forward import Forward
from ovtorch.source.printing.syntax import docstring, unparse, wrapped

_HELPERS_COMMENT = "# What the model needs beyond torch."
_MOVED = "KEYS"
_MOVED_COMMENT = "# The IR has these quantizers under the path of an activation that all blocks shared."


def print_classes(draft: Draft) -> str:
    """The model's own classes, as its file has them."""
    return _ruff("\n\n".join(_FilePrinter(draft).model_classes()))


def print_file(draft: Draft, description: str) -> str:
    printer = _FilePrinter(draft)
    library = printer.library
    weights = library.definition(templates.__name__, "WEIGHTS", "WEIGHTS")
    load = library.definition(templates.__name__, "load_beside_constants" if draft.tables else "load", "load")
    body = [unparse(weights), *printer.model_classes(), unparse(load)]
    ops = {printer.class_text(each): library.methods_of(each.op) for each in draft.classes if each.op}
    library.finish()
    helpers = [*map(unparse, library.definitions)]
    helpers += ["\n\n".join([start, *(_indented(unparse(x)) for x in methods)]) for start, methods in ops.items()]
    helpers += [f"{_MOVED_COMMENT}\n{_MOVED} = {draft.moved!r}"] if draft.moved else []
    head = [docstring(description), "\n".join(sorted(library.imports))]
    return _ruff("\n\n".join([*head, *body, *([_HELPERS_COMMENT] if helpers else []), *helpers]))


class _FilePrinter:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.root = draft, list(draft.classes)[-1]
        stand_ins = {(templates.__name__, "Net"): draft.classes[self.root], (templates.__name__, "WEIGHTS"): "WEIGHTS"}
        self.library = Library(
            [*draft.classes.values(), _MOVED, "WEIGHTS", "load", "torch", "nn", "F", "math"], stand_ins
        )

    def model_classes(self) -> list[str]:
        return [self.class_text(each) for each in self.draft.classes if not each.op]

    def class_text(self, definition: Definition) -> str:
        unit, printer = definition.template, FileExpressions(self.library, self.draft.classes)
        methods = [docstring(wrapped(unit.doc))] if unit.doc else []
        if unit.members or unit.base.target is not nn.Module:
            methods.append("\n".join(self._init(definition, printer)))
        if unit.forward:
            forward = Forward(unit.forward, unit.light, printer, is_public=definition is self.root)
            methods.append("\n".join(forward.text()))
        if definition is self.root and self.draft.has_state:
            methods.append(unparse(self.library.definition(templates.__name__, "reset_state", "reset_state")))
        base = ast.unparse(printer.function(unit.base.target))
        return f"class {self.draft.classes[definition]}({base}):\n" + _indented("\n\n".join(methods))

    def _init(self, definition: Definition, printer: FileExpressions) -> Iterator[str]:
        printer.values |= {var: ast.Name(var.hint) for var in definition.defaults}
        parameters = [
            var.hint if default is REQUIRED else f"{var.hint}={printer.text(default)}"
            for var, default in definition.defaults.items()
        ]
        yield f"def __init__({', '.join(['self', *parameters])}):"
        base = printer.call(definition.template.base)
        assert isinstance(base, ast.Call)
        base.func = ast.Attribute(ast.Call(ast.Name("super"), [], []), "__init__")
        yield f"    {ast.unparse(base)}"
        for name, build in definition.template.members.items():
            value = printer.text(build)
            yield f"    self.add_module({name!r}, {value})" if name.isdigit() else f"    self.{name} = {value}"
        for each in self.draft.afterwards if definition is self.root else ():
            is_assignment = each.target is setattr
            yield f"    {' = '.join(map(printer.text, each.args)) if is_assignment else printer.text(each)}"
        if definition is self.root and self.draft.moved:
            yield f"    {ast.unparse(printer.function(templates.store_as))}(self, {_MOVED})"


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _ruff(text: str) -> str:
    for command in (["check", "--fix-only", "--extend-select=UP034"], ["format"]):
        arguments = [ruff.find_ruff_bin(), *command, "--isolated", "--no-cache", "--quiet", "--stdin-filename=net.py"]
        text = subprocess.run(arguments, input=text, capture_output=True, check=True, encoding="utf-8").stdout
    return text
