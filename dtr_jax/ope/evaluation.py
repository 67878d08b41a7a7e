"""From stays and a policy's probabilities to estimates and a verdict."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from dtr_jax.data.episodes import Episodes
from dtr_jax.errors import InputError
from dtr_jax.ope.balancing import balance
from dtr_jax.ope.clinical import Conduct, predicted_figures
from dtr_jax.ope.critic import Critic, Fitted
from dtr_jax.ope.diagnostics import Calibration, Diagnostics, rank_agreement
from dtr_jax.ope.estimators import Estimators, PerStep
from dtr_jax.ope.intervals import Interval, Resamples
from dtr_jax.ope.mortality import Curve, Returns
from dtr_jax.ope.propensity import estimate_behaviour
from dtr_jax.ope.results import Evaluation, Outcome, Subgroup
from dtr_jax.ope.subgroups import Groups, severity_groups
from dtr_jax.ope.threads import on_one_thread
from dtr_jax.ope.verdict import decide, doubts_about_policy, doubts_about_sample
from dtr_jax.policy.conduct import Chances

FLOOR = 1e-4  # On an estimated probability: the action was taken, so it was not 0.
RETURN = "return"

ASSUMES_LOGGED = "The logged probabilities are those that the actions were drawn with."
ASSUMES_ESTIMATED = (
    "The logged actions' probabilities were estimated, which assumes that the record "
    "holds all that the clinician saw."
)


def scored_stays(episodes: Episodes, split: str) -> Bool[np.ndarray, " stay"]:
    scored = episodes.in_split(split)
    if not scored.any():
        raise InputError(f"the data has no '{split}' stays; choose another split")
    return scored


class _Weighed(NamedTuple):
    """What a policy's weights give for one subgroup."""

    patients: int
    ess: float
    ess_by_step: list[float]
    mean_weight: Interval | None
    doubts: list[str]
    outcomes: dict[str, Outcome]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The stays that policies are scored on, and all that no policy changes."""

    episodes: Episodes
    behaviour: Chances | None  # Estimated, unless the logged actions' are known.
    outcomes: Mapping[str, PerStep]  # Besides the return. They are never discounted.
    groups: Groups

    @classmethod
    def of(
        cls,
        episodes: Episodes,
        split: str,
        outcomes: Mapping[str, PerStep] | None = None,
        bands: Sequence[float] = (),
    ) -> "Evidence":
        """`outcomes` are for all of `episodes`. `bands` are edges of severity."""
        scored = scored_stays(episodes, split)
        stays, steps = episodes.take(scored), scored[episodes.stay]
        groups = severity_groups(stays, bands)
        known = stays.behavior_prob is not None
        return cls(
            stays,
            None if known else estimate_behaviour(episodes, scored),
            {name: reward[steps] for name, reward in (outcomes or {}).items()},
            groups,
        )

    @on_one_thread
    def evaluate(
        self,
        name: str,
        policy: Chances,
        trained_on: int = 0,
        returns: Returns | None = None,
    ) -> Evaluation:
        """`trained_on` counts these stays that helped to make the policy, and
        `returns` come from its world model, if it has one."""
        stays, ratio, fitted = self.episodes, self._ratio(policy), self._fit(policy)
        returns = returns or self._expected_returns(fitted)
        curve = None if stays.outcome is None else Curve.of(returns, stays.outcome)
        weighed = [
            self._weigh(index, ratio, fitted) for index in range(len(self.groups))
        ]
        everyone, overall = weighed[0], weighed[0].outcomes[RETURN]
        gains, found = overall.differences, self._diagnose(policy, ratio, everyone)
        doubts = [*doubts_about_policy(trained_on, found, gains, self._spread)]
        doubts += everyone.doubts
        return Evaluation(
            policy=name,
            episodes=len(stays),
            discount=stays.task.discount,
            **vars(overall),
            ess=everyone.ess,
            reliable=not doubts,
            reasons=doubts,
            verdict="unknown" if doubts else decide(gains, self._spread),
            assumption=ASSUMES_LOGGED if self.behaviour is None else ASSUMES_ESTIMATED,
            diagnostics=found,
            subgroups=[
                Subgroup(
                    name=label,
                    episodes=int(member.sum()),
                    patients=group.patients,
                    ess=group.ess,
                    reliable=not (doubts or group.doubts),
                    outcomes=group.outcomes,
                    **self._conduct.figures(policy, member),
                    **predicted_figures(returns, curve, stays.outcome, member),
                )
                for (label, member), group in zip(
                    self.groups.items(), weighed, strict=True
                )
            ],
            mortality_curve=curve,
        )

    def _ratio(self, policy: Chances) -> PerStep:
        """How much likelier the policy is than the logged care to take each step."""
        stays = self.episodes
        taken = np.arange(len(stays.action)), stays.action
        if self.behaviour is None:
            return policy[taken].astype(float) / stays.behavior_prob
        logged = balance(self.behaviour, policy, stays.action)[taken]
        return policy[taken] / logged.clip(FLOOR)

    def overall(self) -> "Evidence":
        """With no subgroups and no outcome but the return."""
        return dataclasses.replace(
            self, outcomes={}, groups=dict(list(self.groups.items())[:1])
        )

    @on_one_thread
    def next_values(self, policy: Chances) -> tuple[PerStep, PerStep]:
        """Each row's V, and its reward plus the discounted V of the next row."""
        return self._backed_up(self._fit(policy))

    def _backed_up(self, fitted: Fitted) -> tuple[PerStep, PerStep]:
        stays, value = self.episodes, fitted.value[:, 0]
        return value, stays.reward + stays.task.discount * ~stays.last * np.roll(
            value, -1
        )

    def _expected_returns(self, fitted: Fitted) -> Returns:
        """Q of the logged action, and of the policy's."""
        value, target = self._backed_up(fitted)
        return Returns(self.episodes.stay, target - fitted.residual[:, 0], value)

    def _fit(self, policy: Chances) -> Fitted:
        """One fit for each discount. Each takes every reward, to keep one shape."""
        rewards, discounts = zip(*self._rewards.values(), strict=True)
        groups = np.column_stack(list(self.groups.values()))
        fits = {
            discount: self._critic.fit(
                policy, np.column_stack(rewards), discount, groups
            )
            for discount in set(discounts)
        }
        return Fitted(
            *(
                np.stack(
                    [fits[x][field][:, n] for n, x in enumerate(discounts)], axis=1
                )
                for field in range(len(Fitted._fields))
            )
        )

    def _weigh(self, group: int, ratio: PerStep, fitted: Fitted) -> _Weighed:
        stays, member = self.episodes, list(self.groups.values())[group]
        estimators = Estimators(stays, ratio, self._resamples, member)
        asked = [
            (reward, discount, fitted.of(stays, column, group))
            for column, (reward, discount) in enumerate(self._rewards.values())
        ]
        draws = dict(zip(self._rewards, estimators(*asked), strict=True))
        patients, ess = len(set(stays.patient[member])), estimators.ess
        weight = Interval.of_draws(draws[RETURN]["weight"])
        doubts = list(doubts_about_sample(patients, ess, weight))
        outcomes = {name: Outcome.of(each, not doubts) for name, each in draws.items()}
        by_step = estimators.ess_by_step().tolist()
        return _Weighed(patients, ess, by_step, weight, doubts, outcomes)

    def _diagnose(
        self, policy: Chances, ratio: PerStep, found: _Weighed
    ) -> Diagnostics:
        stays = self.episodes
        unseen = np.bincount(stays.action, minlength=stays.num_actions) == 0
        return Diagnostics(
            ess_by_step=found.ess_by_step,
            overlap=float(ratio.clip(max=1).mean()),
            unseen=float(policy[:, unseen].sum(dtype=float) / len(stays)),
            mean_weight=found.mean_weight,
            calibration=self._calibration,
            rank_agreement=rank_agreement([found.outcomes[RETURN].differences]),
        )

    @cached_property
    def _rewards(self) -> dict[str, tuple[PerStep, float]]:
        own = self.episodes.reward.astype(float), self.episodes.task.discount
        return {RETURN: own} | {key: (x, 1.0) for key, x in self.outcomes.items()}

    @cached_property
    def _spread(self) -> float:
        """The s.d. of the logged return, and never as small as its rounding."""
        returns = self.episodes.returns
        return float(returns.std() + 0.01 * np.abs(returns).mean())

    @cached_property
    def _calibration(self) -> Calibration | None:
        model = self.behaviour
        return None if model is None else Calibration.of(model, self.episodes.action)

    @cached_property
    def _critic(self) -> Critic:
        return Critic.of(self.episodes)

    @cached_property
    def _resamples(self) -> Resamples:
        return Resamples(self.episodes.patient)

    @cached_property
    def _conduct(self) -> Conduct:
        return Conduct.of(self.episodes)
