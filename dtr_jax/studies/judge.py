"""Scores policies on one log, and keeps the work that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from dtr_jax.api.controls import evaluate_logged_care, trivial_on_records
from dtr_jax.api.scoring import outcomes_of
from dtr_jax.api.trials import arm_of
from dtr_jax.data.episodes import Episodes
from dtr_jax.errors import InputError
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.ope.critic import Critic
from dtr_jax.ope.evaluation import Evidence
from dtr_jax.ope.intervals import Interval
from dtr_jax.ope.mortality import Returns
from dtr_jax.ope.threads import on_one_thread
from dtr_jax.policy.conduct import Chances
from dtr_jax.reports.contents import LOGGED
from dtr_jax.runs.run import Run
from dtr_jax.runs.scoring import consult
from dtr_jax.sims.catalogue import clinic_behind
from dtr_jax.sims.rollouts import Actor, Seated, play
from dtr_jax.sims.simulator import Clinic
from dtr_jax.sims.trivial import trivial_policies
from dtr_jax.studies.entrants import CONTROLS
from dtr_jax.studies.logs import Log, folds_of
from dtr_jax.studies.measures import Truth, score_of
from dtr_jax.studies.statistics import block_errors


@dataclass(frozen=True, eq=False)
class Judge:
    log: Log
    episodes: Episodes
    # What the simulator says of the controls, which a dataset's logs share.
    known: dict[str, Any]
    _validators: dict[int, Critic] = field(default_factory=dict)

    @cached_property
    def folds(self) -> list[Episodes]:
        return folds_of(self.episodes, self.log.dataset.folds)

    def validate(self, run: Run, fold: int) -> dict[str, float]:
        """FQE on the validation stays, and the low end of its 95% interval.

        A grid goes by the second. Far from the logs FQE swings widely, and the
        highest estimate is then often the wildest.
        """
        if fold not in self._validators:
            self._validators.clear()
            held_out = TrainingData.of(self.folds[fold]).validation
            chosen = pd.Index(self.episodes.ids).isin(held_out.ids)
            self._validators[fold] = Critic.of(self.episodes.take(chosen))
        critic = self._validators[fold]
        terms = _fqe_terms(critic, run.advise(critic.episodes).probabilities)
        if not np.isfinite(terms).all():
            raise InputError("its FQE on the validation stays is not a number")
        found = Interval.of_mean(terms)
        return {"fqe": found.value, "low": found.low}

    def score(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Each stay gets the advice of the run whose fold held it out."""
        chances, returns = self._advice(runs)
        evaluation = self._evidence.evaluate("", chances, returns=returns)
        if (clinic := self._clinic) is None:
            return score_of(evaluation, self._errors(_fqe_terms(self._critic, chances)))
        actors = [Seated.at(clinic, run.policy, run.manifest.features) for run in runs]
        truth = self._truth(clinic, actors)
        return score_of(evaluation, truth.errors, truth, self._clinician(clinic))

    def controls(self) -> dict[str, dict[str, Any]]:
        evidence, stays, clinic = self._evidence, self._evidence.episodes, self._clinic
        if clinic is None:
            trivial = trivial_on_records(evidence.overall())
        else:
            trivial = self._once("trivial", lambda: trivial_policies(clinic))
        scores = {}
        for name, actor in zip(CONTROLS, [None, *trivial.values()], strict=True):
            if actor is None:
                found = evaluate_logged_care(evidence)
            else:
                chances = np.tile(actor, (len(stays.action), 1))
                found = evidence.evaluate(name, chances)
            if clinic:
                truth = self._once(name, lambda a=actor: self._truth(clinic, [a]))
                parts = truth.errors, truth, self._clinician(clinic)
            elif actor is None:
                parts = (self._errors(stays.returns),)
            else:
                parts = (self._errors(_fqe_terms(self._critic, chances)),)
            scores[name] = score_of(found, *parts, observed=actor is None)
        scores[CONTROLS[-1]]["action"] = int([*trivial.values()][-1].argmax())
        return scores

    def _advice(self, runs: Sequence[Run]) -> tuple[Chances, Returns | None]:
        tests = [fold.in_split("test") for fold in self.folds]
        chances, _, returns = zip(
            *map(consult, runs, map(self.episodes.take, tests)), strict=True
        )

        def joined(parts: Sequence[np.ndarray], masks: list[np.ndarray]) -> np.ndarray:
            places = np.concatenate(list(map(np.flatnonzero, masks)))
            return np.concatenate(parts)[places.argsort()]

        advice = joined(chances, [test[self.episodes.stay] for test in tests])
        if not all(returns):
            return advice, None
        _, *columns = zip(*returns, strict=True)
        stays = np.arange(self.log.scored)
        return advice, Returns(stays, *(joined(parts, tests) for parts in columns))

    def _truth(self, clinic: Clinic, actors: Sequence[Actor]) -> Truth:
        arms, returns = [], []
        for actor in actors:
            played = play(clinic, actor, self.log.dataset.true_episodes)
            arms.append(arm_of("", actor, played, self.episodes.task))
            returns.append(played.returns)
        return Truth(arms, np.mean(returns, axis=0))

    def _clinician(self, clinic: Clinic) -> Truth:
        return self._once(LOGGED, lambda: self._truth(clinic, [None]))

    def _once(self, name: str, find: Any) -> Any:
        if name not in self.known:
            self.known[name] = find()
        return self.known[name]

    def _errors(self, terms: Float[np.ndarray, " stay"]) -> np.ndarray:
        return block_errors(terms, self._evidence.episodes.patient)

    @cached_property
    def _evidence(self) -> Evidence:
        dataset = self.log.dataset
        outcomes = outcomes_of(self.episodes, dataset.outcome)
        split = "all" if dataset.folds else "test"
        return Evidence.of(self.episodes, split, outcomes, dataset.band)

    @cached_property
    def _critic(self) -> Critic:
        return Critic.of(self._evidence.episodes)

    @cached_property
    def _clinic(self) -> Clinic | None:
        episodes = self.episodes
        return clinic_behind(episodes.task, episodes.features, episodes.num_actions)


@on_one_thread
def _fqe_terms(critic: Critic, chances: Any) -> Float[np.ndarray, " stay"]:
    """Their mean is FQE, and their spread gives its error."""
    stays = critic.episodes
    everyone = np.ones((len(stays), 1), bool)
    fitted = critic.fit(chances, stays.reward[:, None], stays.task.discount, everyone)
    fit = fitted.of(stays, 0, 0)
    return fit.start + fit.influence
