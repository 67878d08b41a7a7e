"""A critic that learns from imagined care, in which every supported action is tried.

The logs show an unusual dose in few patients, and mostly at one point of a stay. A
model of the dynamics learns that dose's effect from all rows together. So the stays
are replayed in it under random choices, and one more network learns from the replays.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dtr_jax.data.episodes import Episodes
from dtr_jax.learning.behaviour import Behaviour, rules_with_support
from dtr_jax.learning.counterfactual import Script, most_rows, replay, stage_replays
from dtr_jax.learning.critic.cases import Casebook, Cases, Values
from dtr_jax.learning.critic.config import CriticConfig
from dtr_jax.learning.critic.neural import NeuralCritic
from dtr_jax.learning.dynamics import Dynamics, Situation
from dtr_jax.learning.loop import Checkpoint, fit, seed_from
from dtr_jax.learning.rewards import RewardModel, expected_reward
from dtr_jax.learning.stage import Results, Stage
from dtr_jax.learning.training_data import TrainingData, Transitions
from dtr_jax.policy.history import scaled_doses
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.tracking import rows_of, track

FEWEST_ROWS = 20_000  # On few, the model misjudges high doses, and harms patients.
REPLAYED_ROWS = 160_000
# Replays have no noise in their rewards, so their network is restrained less.
OF_REPLAYS = CriticConfig(modesty=0.0003, weight_decay=0.1, caution=0.003)


@dataclass(frozen=True)
class _Network(NeuralCritic):
    """A single one, on the transitions under `results["rows"]`."""

    name = "rehearsal"
    restraints = np.ones((1, 2), np.float32)

    def rows(self, data: TrainingData, results: Results) -> Transitions:
        return results["rows"]


@dataclass(frozen=True)
class Rehearsal:
    config: CriticConfig
    casebook: Casebook

    def suits(self, data: TrainingData) -> bool:
        """The model needs doses, and rewards along the way. A replay ends when the
        logged stay did, so it could not show that a dose ends stays early."""
        stays = data.train
        return bool(
            self.config.rehearsal_steps
            and min(len(stays.action), most_rows(stays)) >= FEWEST_ROWS
            and stays.task.treatments
            and stays.reward[~stays.last].any()
            and (stays.lengths[stays.terminal] == stays.lengths.max()).all()
        )

    def learn(self, key: PRNGKeyArray, data: TrainingData, results: Results) -> Any:
        """The network's weights."""
        stage_key, draw_key, seed_key = jax.random.split(key, 3)
        few, model, script = stage_replays(stage_key, data)

        def trained(stage: Stage, rows: Transitions) -> Any:
            start = Checkpoint(0, {"rows": rows}, [])
            return fit([stage], few, seed_from(seed_key), resume=start)[stage.name]

        logged = few.tracked(self.casebook.history)[0]
        described = logged._replace(features=_decisions(few.train, logged, model))
        rewards = trained(RewardModel(self.config.rehearsal_steps), described)
        passes, replays = -(-REPLAYED_ROWS // len(logged.action)), []
        for key in jax.random.split(draw_key, passes):
            stays, rows = self._replayed(key, few, results, model, script)
            reward = expected_reward(rewards, _decisions(stays, rows, model))
            memory = rows.features[:, :0]
            cases: Any = self.casebook.of_rows(results[Behaviour.name], rows, memory)
            replays.append(rows._replace(features=cases, reward=reward))
        rows = jax.tree.map(lambda *parts: jnp.concatenate(parts), *replays)
        return trained(self._network, rows)

    def advantage(self, result: Any, cases: Cases) -> Values:
        """It reads no learned memory, which replays lack."""
        width = result["params"]["Dense_0"]["kernel"].shape[-2]
        own = cases._replace(inputs=cases.inputs[:, :width])
        return self._network.advantages(result, own)[0]

    @property
    def _network(self) -> _Network:
        steps = self.config.rehearsal_steps
        config = replace(OF_REPLAYS, hidden=self.config.hidden, steps=steps)
        return _Network(config, Casebook(0))

    def _replayed(
        self,
        key: PRNGKeyArray,
        data: TrainingData,
        results: Results,
        model: Dynamics,
        script: Script,
    ) -> tuple[Episodes, Transitions]:
        """The training stays under random actions, with the logged rewards still."""
        rules = rules_with_support(data.problem, results, self.casebook.support)
        real = np.asarray(script.real).T
        seen, action, allowed, breaks = jax.tree.map(
            lambda x: np.asarray(x).swapaxes(0, 1)[real],
            _at_random(key, model, rules, script),
        )
        stays = replace(data.train, values=seen.values, action=action)
        tracker = data.problem.tracker(data.scaler, self.casebook.history)
        features = track(tracker, rows_of(stays))
        return stays, data.transitions[0]._replace(
            features=features, action=action, allowed=allowed, breaks=breaks
        )


def _decisions(stays: Episodes, rows: Transitions, model: Dynamics) -> Any:
    """What the reward model reads: the record, the doses, how they change, whether the
    stay ends, and the next values that `model` expects."""
    doses = scaled_doses(stays.task, stays.num_actions)[stays.action]
    change = (doses - np.roll(doses, 1, axis=0)) * (stays.position > 0)[:, None]
    outlook = _outlook(model, track(model.trends, rows_of(stays)), stays.action)
    parts = rows.features, 2 * doses, 2 * change, doses > -1, stays.last, outlook
    return jnp.asarray(np.column_stack(parts), jnp.float32)


@jax.jit
def _outlook(model: Dynamics, situation: Situation, action: Array) -> Array:
    gap = jnp.full(action.shape, model.trends.scaler["interval"])
    centre, scale = model.next_values(situation, action, gap)
    moves = (centre - situation.latest) / model.stride
    return jnp.hstack([centre, moves, scale / model.stride])


@jax.jit
def _at_random(key: PRNGKeyArray, model: Dynamics, rules: Any, script: Script) -> Any:
    actions = rules.history.num_actions
    head: Any = jax.tree_util.Partial(lambda _: jnp.zeros(actions))
    policy = Policy(rules.history, head, rules, greedy=False)
    script = script._replace(draw=jax.random.uniform(key, script.draw.shape))
    seen, advice, _, action = replay(model, policy, script)
    breaks = rules.constraints.soft_breaks(advice.ruling)
    return seen, action, advice.ruling.allowed, breaks
