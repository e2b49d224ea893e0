"""Names for variables and attributes, from text that may hold anything."""

import keyword
import re
import unicodedata


def identifier(text: str) -> str:
    """`text` as a safe name for an attribute or variable. Digits alone stay, as in a Sequential."""
    plain = unicodedata.normalize("NFKD", text[:80]).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_") or "layer"
    if name.isdigit():
        return str(int(name))
    return f"n{name}" if name[0].isdigit() else f"{name}_" if keyword.iskeyword(name) else name


def snake_case(class_name: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", class_name)
    return identifier(re.sub(r"[123]d$", "", spaced).lower())
