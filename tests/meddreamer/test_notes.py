import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import dtr_jax as dtr
from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.scaler import fit_scaler
from dtr_jax.policy.tracking import rows_of, take, track
from meddreamer_jax import Latent, NetworkConfig, WorldModel, imagine
from meddreamer_jax.networks import StateHead, blank_state
from meddreamer_jax.notes import Scribe

KEY = jax.random.key(0)
CONFIG = NetworkConfig(recurrent=8, categoricals=2, classes=4, units=8)
COLUMNS = {"pulse": [60, 80, 70], "lab": [1, None, 3], "action": [1, 2, 0]}


def noted(frame, scaler=None):
    stays = dtr.read(frame.assign(episode_id=1, reward=0))
    scribe = Scribe.of(Problem.of(stays), scaler or fit_scaler(stays))
    return scribe, track(scribe, rows_of(stays))


def test_imagined_notes_are_those_of_a_stay_that_went_as_the_decoder_says():
    scribe, notes = noted(pd.DataFrame(COLUMNS))
    model = WorldModel.create(KEY, 2, 3, CONFIG).replace(scribe=scribe)
    start = Latent(jnp.ones(8), jnp.zeros(2, int), notes=take(notes, 1))

    def actor(state):
        return 100.0 * jax.nn.one_hot(1, 3)

    states = jax.jit(lambda: imagine(KEY, model, actor, start, 2).states)()

    pulse = np.asarray(model.forecast(states, scribe.gain))[:, 0]
    assert abs(np.diff(pulse)).min() > 0.1
    columns = {
        "pulse": [60, *(80 + pulse - pulse[0]), 0],
        "lab": [1, None, None, None, None],  # Stale at the start, so never again.
        "action": [1, 1, 1, 1, 2],
    }
    _, real = noted(pd.DataFrame(columns), scribe.history.last_values.scaler)
    np.testing.assert_allclose(states.notes.summary, real.summary[1:4], atol=1e-4)


def test_an_actor_that_reads_notes_refuses_a_state_without_them():
    with pytest.raises(dtr.InputError, match="history=false"):
        StateHead(CONFIG, 3, informed=True).init(KEY, blank_state(CONFIG))
