"""The runtime's streams of random 32-bit words, as int64 tensors."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_WORD = 0xFFFFFFFF
_TWISTER_WORDS = 624


def philox(key: int, stream: int, start: int, count: int, device: torch.device) -> Tensor:
    """Philox 4x32-10 (Salmon et al., 2011), from block number `start` on."""
    blocks = start + torch.arange((count + 3) // 4, device=device)
    a, b = blocks & _WORD, blocks >> 32
    c, d = torch.full_like(a, stream & _WORD), torch.full_like(a, stream >> 32 & _WORD)
    for step in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57  # these may wrap, which keeps their bits
        a = (second >> 32 ^ b ^ ((key & _WORD) + step * 0x9E3779B9)) & _WORD
        c = (first >> 32 ^ d ^ ((key >> 32) + step * 0xBB67AE85)) & _WORD
        b, d = second, first
    return torch.stack([a, b, c, d], dim=1).flatten()[:count] & _WORD


def mersenne_twister(seed: int | tuple[int, ...], count: int, device: torch.device) -> Tensor:
    """C++'s `std::mt19937`, seeded with a number or with the `std::seed_seq` of several."""
    if isinstance(seed, tuple):
        generator = np.random.RandomState(0)
        generator.set_state(("MT19937", _seed_sequence(seed), _TWISTER_WORDS, 0, 0.0))
    else:
        generator = np.random.RandomState(seed & _WORD)
    return torch.from_numpy(generator.randint(2**32, size=count, dtype=np.uint32).astype(np.int64)).to(device)


@cache
def _seed_sequence(seeds: tuple[int, ...]) -> np.ndarray:
    """The twister's state, by the C++ standard's [rand.util.seedseq]."""
    n, p, q = _TWISTER_WORDS, 306, 317
    words, extras = [0x8B8B8B8B] * n, dict(enumerate([len(seeds), *seeds]))
    for k in range(n):
        mixed = words[k] ^ words[(k + p) % n] ^ words[k - 1]
        mixed = 1664525 * (mixed ^ mixed >> 27) & _WORD
        words[k] = (mixed + k + extras.get(k, 0)) & _WORD
        words[(k + p) % n] = (words[(k + p) % n] + mixed) & _WORD
        words[(k + q) % n] = (words[(k + q) % n] + words[k]) & _WORD
    for k in range(n):
        mixed = (words[k] + words[(k + p) % n] + words[k - 1]) & _WORD
        mixed = 1566083941 * (mixed ^ mixed >> 27) & _WORD
        words[k] = (mixed - k) & _WORD
        words[(k + p) % n] ^= mixed
        words[(k + q) % n] ^= words[k]
    return np.array(words, dtype=np.uint32)
