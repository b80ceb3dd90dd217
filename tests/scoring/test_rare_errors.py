"""The minDCF's interval, where the test set is too small to show the false alarms that count."""

import numpy as np
import pytest
from scipy.stats import norm

from egsflow import error_rates


@pytest.mark.parametrize("gap", [4, 6])
def test_the_interval_holds_the_true_cost(gap):
    random = np.random.default_rng(0)
    thresholds = np.linspace(0, 9, 5000)
    true_cost = (norm.cdf(thresholds - gap) + 99 * norm.sf(thresholds)).min()
    is_target = np.arange(2000) < 500
    ones = np.arange(2000) % 40
    others = np.where(is_target, ones, (ones + random.integers(1, 40, 2000)) % 40)
    speakers = np.column_stack([ones, others])
    held = 0
    widths = []
    for _ in range(60):
        rates = error_rates(random.normal(gap * is_target), is_target, speakers, resamples=100)
        low, high = rates.min_dcf_interval
        held += low <= true_cost <= high
        widths.append(high - low)
    assert held >= 56
    assert np.median(widths) < 0.5
