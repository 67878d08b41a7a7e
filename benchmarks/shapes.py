"""Made-up tables in shapes that no preset was tuned to."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Shape(NamedTuple):
    stays: int = 2000
    features: int = 5
    actions: int = 2
    longest: int = 20  # Lengths are uniform from 1 to this.
    outlier: int = 0  # The length of one more stay.
    outlier_split: str = "test"


SHAPES = {
    "200-stays": Shape(stays=200),
    "2000-stays": Shape(),
    "20000-stays": Shape(stays=20_000),
    "200000-stays": Shape(stays=200_000),
    "300-features": Shape(features=300),
    "100-actions": Shape(actions=100),
    "1-step": Shape(longest=1),
    "2000-steps": Shape(stays=200, longest=2000),
    "one-long-test-stay": Shape(outlier=100_000),
    "one-long-training-stay": Shape(outlier=100_000, outlier_split="train"),
}


def table(shape: Shape, seed: int = 0) -> "pd.DataFrame":
    """Random care, which pays where the first feature calls for it. A third of the
    other values are blank."""
    import pandas as pd

    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, shape.longest + 1, shape.stays)
    stay = np.repeat(np.arange(shape.stays + 1), [*lengths, shape.outlier])
    values = generator.standard_normal((len(stay), shape.features), np.float32)
    values[:, 1:][generator.random(values[:, 1:].shape) < 1 / 3] = np.nan
    action = generator.integers(shape.actions, size=len(stay))
    splits = np.resize(["train"] * 8 + ["validation", "test"], shape.stays)
    columns = {
        "episode_id": stay,
        "time": np.arange(len(stay)) - np.searchsorted(stay, stay),
        "action": action,
        "reward": values[:, 0] * (action / (shape.actions - 1) - 0.5)
        + generator.standard_normal(len(stay)),
        "split": pd.Categorical([*splits, shape.outlier_split])[stay],
    }
    features = pd.DataFrame(values).add_prefix("x")
    return pd.concat([pd.DataFrame(columns), features], axis=1)
