"""Writing the page that --html asks for."""

from pathlib import Path

from ovtorch.ir.errors import IRError


def require_page_path(path: Path) -> None:
    """A slip on the command line must not turn a model or a table into a web page."""
    suffix = path.suffix.lower()
    is_other_file = suffix not in (".html", ".htm") and path.is_file() and path.stat().st_size > 0
    if is_other_file or path.is_dir() or suffix in (".xml", ".bin", ".npy", ".npz"):
        raise IRError(f"--html would overwrite {str(path)!r} with a web page. Give a path that ends in .html.")


def write_page(path: Path, page: str) -> None:
    require_page_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8")
    except OSError as error:
        raise IRError(f"cannot write {str(path)!r}: {error.strerror}. Choose another path.") from None
