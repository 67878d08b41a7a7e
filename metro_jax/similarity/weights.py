"""The kernel's weights, learned by alignment with how the stays went."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import nnls

from dtr_jax.data.episodes import Episodes

# The evidence, in standard errors, at which learned and given weights count equally.
EVEN_EVIDENCE = 8.0


def stay_results(episodes: Episodes) -> Float[np.ndarray, " stay"]:
    """The outcome if it is recorded and varies, or else the discounted return."""
    outcome = episodes.outcome
    varies = outcome is not None and np.ptp(outcome) > 0
    return outcome if varies else episodes.returns


def align_weights(
    parts: Float[np.ndarray, "part stay stay"],
    results: Float[np.ndarray, " stay"],
    prior: Float[np.ndarray, " part"],
) -> Float[np.ndarray, " part"]:
    """The point on the simplex whose kernel best matches `y y'`, shrunk to `prior`.

    With every matrix centred, the mix of greatest cosine with `y y'` is the
    non-negative least-squares fit to it. A stay's likeness to itself says nothing, so
    the diagonal is left out. Unrelated results still favour some part by chance, and
    the fit therefore counts only as far as it stands out from that noise. A part
    whose prior weight is 0 stays out.
    """
    used = np.flatnonzero(prior)
    results = results.astype(float)
    if len(used) < 2 or results.std() <= 1e-6 * np.abs(results).max():
        return prior
    scores = (results - results.mean()) / results.std()
    centred = parts[used].astype(float)
    centred -= centred.mean(axis=1, keepdims=True)
    centred -= centred.mean(axis=2, keepdims=True)
    pairs = np.triu_indices(len(scores), 1)
    design = centred[:, *pairs].T
    design -= design.mean(axis=0)
    design[:, design.std(axis=0) < 1e-6] = 0  # A constant part's rounding errors.
    fit, _ = nnls(design, scores[pairs[0]] * scores[pairs[1]])
    if not fit.any():
        return prior
    learned = np.zeros(len(prior))
    learned[used] = fit / fit.sum()
    # Each pair's target has unit variance, so this is a squared z-score.
    evidence = np.square(design @ fit).sum()
    trust = evidence / (evidence + EVEN_EVIDENCE**2)
    return trust * learned + (1 - trust) * prior
