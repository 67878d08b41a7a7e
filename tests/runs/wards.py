"""Four small tasks of other kinds than the simulators, on which no default was tuned.

Each has ten decisions, five actions and five features, the last of them the step.
`expert` is a rule that sees the true state, as a yardstick.
"""

import jax
import jax.numpy as jnp
from flax import struct

from dtr_jax.data.task import Task, Treatment
from dtr_jax.policy.observation import Observation
from dtr_jax.sims.simulator import Outcome

ACTIONS = jnp.arange(5)


class Ward(struct.PyTreeNode):
    """The state is four numbers and the step. With `guided`, the expert is on duty."""

    guided: bool = False

    features = ("a", "b", "c", "d", "step")
    task = Task(discount=1.0, treatments={"drug": Treatment(levels=(0, 1, 2, 3, 4))})
    max_steps = 10
    held_out_percent = 10

    def reset(self, key):
        key, seen_key = jax.random.split(key)
        state = jax.random.normal(key, (4,)), jnp.zeros(())
        return state, self._observe(seen_key, state)

    def step(self, key, state, action):
        key, seen_key = jax.random.split(key)
        ended = state[1] + 1 >= self.max_steps
        x, reward = self.move(state[0], action, jax.random.normal(key, (4,)), ended)
        state = jnp.stack(x), state[1] + 1
        return Outcome(state, self._observe(seen_key, state), reward, ended)

    def clinician(self, state):
        best = jax.nn.one_hot(self.expert(state[0]), 5)
        return jnp.where(self.guided, best, self.habit(state[0]))

    def habit(self, x):
        return jnp.full(5, 0.2)

    def show(self, key, x):
        return x, jnp.ones(4, bool)

    def findings(self, state):
        return {}

    def _observe(self, key, state):
        values, measured = self.show(key, state[0])
        values = jnp.append(jnp.where(measured, values, 0), state[1])
        return Observation(values, jnp.append(measured, True), state[1])


class EveryStep(Ward):
    """A dose lowers the pain `a` at once, and builds up as the toxicity `b`."""

    def move(self, x, action, noise, ended):
        pain = 0.7 * x[0] + 1 - 0.5 * action + 0.4 * noise[0]
        toxicity = 0.8 * x[1] + 0.15 * action
        cost = jnp.square(pain.clip(0)) + 0.5 * jnp.square(toxicity.clip(0))
        return (pain, toxicity, noise[2], x[3]), -cost

    def habit(self, x):
        return jax.nn.softmax(-jnp.square(ACTIONS - 1.5 - 0.3 * x[0]) / 3)

    def expert(self, x):
        return jnp.round(2.2 + 1.2 * x[0] - 0.4 * x[1]).clip(0, 4)


class Predictable(Ward):
    """Nine times in ten the clinician doses by `a` alone, though `b` matters too."""

    def move(self, x, action, noise, ended):
        miss = jnp.abs(action - self.expert(x))
        after = 0.8 * x + 0.6 * noise
        return (*after[:3], x[3]), 0.5 * noise[3] - miss

    def habit(self, x):
        away = jnp.abs(ACTIONS - jnp.round(2 + x[0]).clip(0, 4))
        chances = jnp.select([away == 0, away == 1], [0.9, 0.045], 0.005)
        return chances / chances.sum()

    def expert(self, x):
        return jnp.round(2 + x[0] + 0.8 * x[1]).clip(0, 4)


class RareLab(Ward):
    """The lab `b`, taken in one row of seven, says which drug lowers the illness `a`.
    Only the end is rewarded."""

    def move(self, x, action, noise, ended):
        illness = x[0] + 0.2 * (jnp.abs(action - self.expert(x)) - 1) + 0.3 * noise[0]
        lab = 0.98 * x[1] + 0.2 * noise[1]
        return (illness, lab, noise[2], x[3]), 1.0 * (ended & (illness < noise[3]))

    def show(self, key, x):
        return x, jax.random.bernoulli(key, jnp.array([1, 1 / 7, 0.3, 1]))

    def expert(self, x):
        return jnp.round(2 + 1.3 * x[1]).clip(0, 4)


class HiddenTrait(Ward):
    """The sign of `d`, which no row shows, says whether high or low actions help.
    `a` is a noisy reading of how much the last one did."""

    def move(self, x, action, noise, ended):
        help = jnp.sign(x[3]) * (action - 2) / 2
        return (help + noise[0], noise[1], noise[2], x[3]), help + 0.5 * noise[3]

    def show(self, key, x):
        return x.at[3].set(jax.random.normal(key)), jnp.ones(4, bool)

    def expert(self, x):
        return 2 + 2 * jnp.sign(x[3])
