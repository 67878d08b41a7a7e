"""The default train, validation and test split."""

import hashlib

import numpy as np


def stable_hash(data: bytes) -> int:
    """64 bits that are the same on every machine and library version."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def hash_split(patients: np.ndarray, percent: int = 10) -> np.ndarray:
    """Each stay's index into SPLITS, by the rank of its patient's hash.

    `percent` of the patients validate, and as many test. No split is empty given
    three patients. One or two patients all train.
    """
    hashes = [stable_hash(str(patient).encode()) for patient in patients.tolist()]
    distinct, rank = np.unique(np.array(hashes, np.uint64), return_inverse=True)
    count = len(distinct)
    held_out = max(1, (count * percent + 50) // 100) if count >= 3 else 0
    return np.digitize(rank, [count - 2 * held_out, count - held_out]).astype(np.int32)
