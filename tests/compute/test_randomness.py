import numpy as np
import pytest

from egsflow.compute.randomness import Purpose, SeededRandom


class CloseKeys(SeededRandom):
    """Many of its draws are equal, and more differ only in their low bits."""

    def raw(self, count):
        return super().raw(count) >> np.uint64(52)


@pytest.mark.parametrize("kind", [SeededRandom, CloseKeys])
@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 5000])
def test_a_permutation_is_the_stable_order_of_the_raw_draws(kind, count):
    keys = kind(3, Purpose.ORDER).raw(count).tolist()
    expected = sorted(range(count), key=keys.__getitem__)
    assert kind(3, Purpose.ORDER).permutation(count).tolist() == expected
