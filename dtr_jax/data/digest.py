"""Hashes of the data, by which a run recognises what it trained on."""

import hashlib
import json
import math
from itertools import pairwise

import numpy as np

from dtr_jax.data.episodes import Episodes
from dtr_jax.data.splits import stable_hash
from dtr_jax.data.task import Task
from dtr_jax.data.task_file import task_to_dict
from dtr_jax.settings import build

_ARRAYS = {
    "offsets": "<i8",
    "values": "<f4",
    "measured": "u1",
    "hours": "<f4",
    "action": "<i4",
    "reward": "<f4",
    "behavior_prob": "<f4",
    "terminal": "u1",
    "split": "u1",
    "outcome": "<f4",
}
SPARSITY = 8  # A sketch has this many buckets for each stay in it.
SMALL = 2**32  # Fingerprints below this are a sketch's, and the others are hashes.


def digest(episodes: Episodes) -> str:
    """A SHA-256 of what affects training, whatever the file's form or row order."""
    # Rebuilding makes a level of 10 and one of 10.0 the same text.
    task = task_to_dict(build(Task, task_to_dict(episodes.task)))
    # These say how to read the file, and their effect is in the arrays.
    task = {key: task[key] for key in task if key not in ("columns", "ignore", "keep")}
    labels = [episodes.ids.tolist(), episodes.patient.tolist(), episodes.features]
    total = hashlib.sha256(json.dumps([task, episodes.num_actions, labels]).encode())
    for name, dtype in _ARRAYS.items():
        if (array := getattr(episodes, name)) is not None:
            total.update(f"{name}{array.shape}".encode())
            total.update(_canonical(array, dtype).data)
    for name, column in sorted(episodes.carried.items()):
        total.update(name.encode())
        total.update(_canonical(np.nan_to_num(column, nan=np.inf), "<f4").data)
    return total.hexdigest()


def stay_fingerprints(episodes: Episodes) -> np.ndarray:
    """Two uint64 per stay: its id with its first row, and its id with its actions.

    Runs store these, so the bytes that are hashed must never change.
    """
    ids, contents = _hashes(episodes)
    return ids ^ contents


def fingerprints_of(episodes: Episodes) -> np.ndarray:
    """What a run keeps of the stays that it trains or validates on."""
    used = ~episodes.in_split("test")
    named = stay_fingerprints(episodes)[:, used]
    return np.union1d(named, _sketch(_whole_hashes(episodes)[used]))


def count_known(episodes: Episodes, fingerprints: np.ndarray) -> int:
    """How many of the stays these `fingerprints` are of, if more than by chance."""
    sketch = fingerprints[fingerprints < SMALL]  # Runs of 0.2.0 and before have none.
    return _count_named(episodes, fingerprints) or _count_renamed(episodes, sketch)


def _sketch(hashes: np.ndarray) -> np.ndarray:
    """The bucket of each hash that occurs once, then the number of buckets.

    It knows stays without their ids. One record in eight of any kind falls in a full
    bucket, so trying out records reveals no patient's rows.
    """
    distinct, count = np.unique(hashes, return_counts=True)
    buckets = np.uint64(SPARSITY * max((count == 1).sum(), 1))
    return np.append(distinct[count == 1] % buckets, buckets)


def _count_renamed(episodes: Episodes, sketch: np.ndarray) -> int:
    """An estimate, which is 0 unless most of the stays are in the sketch.

    Different patients can have the same record. But whatever a record's probability,
    it occurs exactly once among many stays with a chance of at most about 1/e.
    """
    if len(sketch) < 2:
        return 0
    hashes = np.unique(_whole_hashes(episodes))
    share = np.isin(hashes % sketch.max(), sketch).mean()
    filled = (len(sketch) - 1) / int(sketch.max())
    chance = filled + (1 - filled) / math.e
    if share <= chance + 4 * math.sqrt(chance * (1 - chance) / len(hashes)):
        return 0
    return round(len(hashes) * (share - filled) / (1 - filled))


def _count_named(episodes: Episodes, fingerprints: np.ndarray) -> int:
    """The stays whose ids match too.

    Unrelated cohorts may reuse ids, and short stays often look alike. Giving each
    stay a neighbour's id shows how many matches that alone explains.
    """
    ids, contents = _hashes(episodes)
    shifts = range(min(len(episodes), 9))
    pairs = np.stack([np.roll(ids, shift) ^ contents for shift in shifts])
    matches = np.isin(pairs, fingerprints).sum(axis=2)
    chance = matches[1:].sum(axis=0) / max(len(matches) - 1, 1)
    return int(np.where(matches[0] > chance + 4 * np.sqrt(chance), matches[0], 0).max())


def _hashes(episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
    first = episodes.offsets[:-1]
    values = _canonical(episodes.values[first], "<f4").view(np.uint8)
    rows = np.hstack([values, _canonical(episodes.measured[first], "u1")])
    actions = np.split(_canonical(episodes.action, "<i4"), first[1:])
    # Without leading zeros, which a spreadsheet or pandas may have dropped.
    ids = [stable_hash(str(name).lstrip("0").encode()) for name in episodes.ids]
    contents = [[stable_hash(x.tobytes()) for x in kind] for kind in (rows, actions)]
    return np.array(ids, np.uint64), np.array(contents, np.uint64)


def _whole_hashes(episodes: Episodes) -> np.ndarray:
    """Of each stay's features and actions. These bytes must never change either."""
    names = ("values", "measured", "action")
    columns = [_canonical(getattr(episodes, name), _ARRAYS[name]) for name in names]
    hashes = [
        stable_hash(b"".join(column[start:stop].tobytes() for column in columns))
        for start, stop in pairwise(episodes.offsets.tolist())
    ]
    return np.array(hashes, np.uint64)


def _canonical(array: np.ndarray, dtype: str) -> np.ndarray:
    # Adding 0 turns -0.0, which spreadsheets do not keep, into 0.0.
    return np.ascontiguousarray(array.astype(dtype, copy=False) + 0, dtype)
