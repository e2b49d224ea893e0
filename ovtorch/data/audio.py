"""Recordings as the samples that a model takes: one channel, at its own rate."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from ovtorch.ir.errors import IRError

# Some of these libsndfile may not read. They are then named, and not taken for stray files.
_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".aif", ".aiff", ".au", ".caf", ".m4a", ".aac", ".webm", ".wma")


def is_audio(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def require_audio_libraries() -> None:
    if not (find_spec("soundfile") and find_spec("soxr")):
        raise IRError(
            "speech needs soundfile and soxr, which are in the extra ovtorch[transformers]. "
            "Run: pip install soundfile soxr"
        )


def load_audio(path: str, rate: int) -> np.ndarray:
    import soundfile

    try:
        with open(path, "rb") as file:  # noqa: PTH123
            samples, own_rate = soundfile.read(file, dtype="float32")
    except OSError as error:
        raise IRError(f"cannot read {path!r}: {error.strerror}. Restore it, or remove it.") from None
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise IRError(f"cannot read {path!r} as audio ({reason}). Convert it to WAV, FLAC, MP3 or Ogg.") from None
    return as_samples(samples, own_rate, rate, repr(path))


def as_samples(values: Any, own_rate: float, rate: int, name: str) -> np.ndarray:
    """`values` are floats from -1 to 1 or signed integers, with any channels on the shorter axis."""
    import soxr

    samples = np.asarray(values)
    if samples.dtype.kind not in "fi" or samples.ndim not in (1, 2):
        raise IRError(f"{name} is {samples.dtype} of the shape {list(samples.shape)}. Pass one recording as floats.")
    if not samples.size or not np.isfinite(samples).all():
        raise IRError(f"{name} holds {'NaN or infinity' if samples.size else 'no sound'}. Replace it, or remove it.")
    if samples.dtype.kind == "i":
        samples = samples / -float(np.iinfo(samples.dtype).min)
    mono = (samples.mean(int(np.argmin(samples.shape))) if samples.ndim == 2 else samples).astype(np.float32)
    return mono if own_rate == rate else soxr.resample(mono, own_rate, rate)
