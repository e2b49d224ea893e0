"""Files that people get in place of an .xml or a .bin, each with what to do about it."""

import re

_CONVERT = "Convert it with `ovc`, and load the .xml that this writes"
_FAILED_DOWNLOADS = {
    rb"version https://(git-lfs|hawser)\.": "a Git LFS pointer. Run `git lfs pull`, or download the file itself",
    rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body)\b": (
        "a web page. Download the file itself, through the site's raw or download link"
    ),
    rb'(404: )?Not Found|Entry not found|Invalid username|Access to model|\{"error"|(<\?xml[^>]*>\s*)?<Error>': (
        "a server's error message. Check the address and your access, and download it again"
    ),
}
_OTHER_FORMATS = {
    rb"\s*\Z": "empty. Download or convert it again",
    rb"(?s)\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": f"an ONNX model. {_CONVERT}",
    rb"(?s).{4}TFL3": f"a TensorFlow Lite model. {_CONVERT}",
    rb"(?s)\x7fELF|.*<cnndata>": "a compiled blob, which holds no IR. Load the .xml that it was compiled from",
    rb"PK\x03\x04|\x1f\x8b": "an archive or a PyTorch file. Unpack an archive; convert a model with `ovc`",
    rb"(?s)(?!\xff\xfe|\xfe\xff|\x00*<).*\x00": (
        "binary data, such as weights or a compiled blob. Load the model's .xml; `ovc` makes one from other formats"
    ),
}
HEAD_BYTES = 4096


def failed_download(head: bytes) -> str | None:
    """If a file's first bytes show that its download failed: what it is instead, and the remedy."""
    return _match(_FAILED_DOWNLOADS, head)


def other_format(head: bytes) -> str | None:
    """For a file that is no IR's XML: what its first bytes show it to be, and the remedy."""
    return _match(_FAILED_DOWNLOADS | _OTHER_FORMATS, head)


def _match(signatures: dict[bytes, str], head: bytes) -> str | None:
    return next(
        (description for pattern, description in signatures.items() if re.match(pattern, head[:HEAD_BYTES])), None
    )
