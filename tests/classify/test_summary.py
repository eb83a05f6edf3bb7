import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofbench as rb
from roofbench import Bound

# Above the ridge, a sample's efficiency is its achieved rate.
UNIT = rb.RooflineModel("unit", {"fp64": 1}, {"dram": 1})


def test_counts_are_exact():
    intensity = [0, 0.5, 1, 2, 2, math.inf, math.nan, -1, 1] * 100
    achieved = [0, 0.25, 1, math.nextafter(1, 2), math.nan, math.inf, 1, 1, -1] * 100
    summary = UNIT.summarize(intensity, achieved)
    assert summary.counts == {Bound.MEMORY: 200, Bound.COMPUTE: 400, Bound.INVALID: 300}
    assert (summary.total, summary.with_efficiency, summary.above_roof) == (900, 400, 200)
    assert (summary.efficiency_quantile(0), summary.efficiency_quantile(1)) == (0.5, math.inf)


@given(st.lists(st.floats(1e-12, 1.6e7) | st.floats(0.01, 1) | st.just(0), min_size=1), st.floats(0, 1))
def test_a_quantile_is_within_its_stated_error(efficiencies, q):
    estimate = UNIT.summarize(2, efficiencies).efficiency_quantile(q)
    assert estimate == pytest.approx(np.quantile(efficiencies, q), rel=0.002, abs=1e-300)


def test_efficiencies_beyond_the_bins_count_as_the_extremes():
    summary = UNIT.summarize(2, [1e-30, 1e-20, 0.5, 1e20, 1e30])
    assert [summary.efficiency_quantile(q) for q in (0.25, 0.75)] == [1e-30, 1e30]


@given(st.lists(st.tuples(st.floats(), st.floats())), st.integers(0, 10))
def test_summaries_add_up_to_the_summary_of_the_whole(pairs, cut):
    rows = np.array(pairs).reshape(-1, 2)
    parts = [UNIT.summarize(*part.T) for part in (rows[:cut], rows[cut:])]
    whole = UNIT.summarize(*rows.T)
    assert parts[0] + parts[1] == sum(parts) == rb.Summary() + whole == pickle.loads(pickle.dumps(whole))


def test_without_efficiencies_there_is_no_quantile():
    assert UNIT.summarize([], []) == rb.Summary()
    assert math.isnan(UNIT.summarize([0, 1], None).efficiency_quantile(0.5))


@pytest.mark.parametrize("q", [-0.1, 50, math.nan])
def test_a_quantile_is_a_fraction(q):
    with pytest.raises(rb.InputError, match="between 0 and 1"):
        rb.Summary().efficiency_quantile(q)
