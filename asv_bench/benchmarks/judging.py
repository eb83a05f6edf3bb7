"""Says which way each `track_` benchmark is better, since asv takes every rise for a regression.

A benchmark returns its figure as people state it. asv gets a value that rises as the figure worsens, and
where the two differ, the figure goes to standard error, which `asv run --show-stderr` prints.
"""

import functools
import sys

_LEAST_FIGURE = 1e-3  # keeps a reciprocal finite


def _judged(badness, unit, stored_unit):
    def decorate(track):
        @functools.wraps(track)
        def judged(*arguments):
            figure = track(*arguments)
            if (value := badness(figure)) != figure:
                print(f"figure: {figure:.4g} {unit}", file=sys.stderr)
            return value

        judged.unit, judged.is_judged = stored_unit, True
        return judged

    return decorate


def lower_is_better(unit, floor=0):
    """asv compares by ratio, so noise around zero needs a `floor`."""
    return _judged(lambda figure: max(figure, floor), unit, unit)


def higher_is_better(unit):
    """asv gets the reciprocal."""
    return _judged(lambda figure: 1 / max(figure, _LEAST_FIGURE), unit, f"1 / ({unit})")


def nearer_is_better(unit, answer):
    """asv gets the factor by which the figure misses the answer, either way: 1 at best."""

    def factor(figure):
        ratio = max(figure / answer, _LEAST_FIGURE)
        return max(ratio, 1 / ratio)

    return _judged(factor, unit, f"factor from {answer} {unit}")


def context(unit):
    """A figure of the machine or a peer. Its name starts with `track_context_`, so that it is not judged."""
    return _judged(lambda figure: figure, unit, unit)


SPEEDUP = higher_is_better("times the peer's speed")
SHARE = higher_is_better("share")
COVERAGE = nearer_is_better("share", 0.95)
