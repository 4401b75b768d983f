"""Racing: configurations are timed in rounds, and the slow ones are dropped after each round."""

from typing import NamedTuple

from gridstride.explore.search.evaluator import ConfigEvaluator, ProgressStage
from gridstride.explore.search.strategy import Strategy
from gridstride.explore.search.trials import Configuration


class Round(NamedTuple):
    """One round of a race."""

    samples: int  # Each remaining configuration has this many samples after the round.
    margin: float  # One whose interval is further behind the leader's than this is then dropped.


FINAL_MARGIN = 0.005
_ROUNDS = (Round(3, 0.12), Round(6, 0.02), Round(12, FINAL_MARGIN))
# One sample can be a fluke, so only a search of many configurations drops any after one.
_SCREENING_ROUND = Round(1, 1.0)
_MAX_WITHOUT_SCREENING = 100


class RacingSearch(Strategy):
    """Tries every configuration, and spends more samples only on those that may still win."""

    def search(self) -> list[Configuration]:
        self.evaluator.add(self.space.configs(), ProgressStage("Planning", 0, 0.1))
        return race(self.evaluator, progress_from=0.1)


def race(evaluator: ConfigEvaluator, progress_from: float) -> list[Configuration]:
    """Race all of the evaluator's configurations, and return the survivors, fastest first."""
    survivors = evaluator.distinct
    rounds = [*_ROUNDS]
    if len(survivors) > _MAX_WITHOUT_SCREENING:
        rounds.insert(0, _SCREENING_ROUND)
    start = progress_from
    for number, (samples, margin) in enumerate(rounds):
        end = (start + 0.9) / 2  # Each round is quicker than the one before.
        if evaluator.budget_used < 1:
            is_first_look = number == 0 and progress_from < 0.9
            evaluator.sample(
                survivors,
                samples,
                ProgressStage("Trying" if is_first_look else "Racing", start, end),
            )
        survivors = evaluator.near_fastest(survivors, margin)
        start = end
    return survivors
