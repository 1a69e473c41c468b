"""Sample reproducible random values."""

import math
import random

import numpy as np


class RandomGenerator(random.Random):
    """Sample scalars with Python's generator, and arrays with the NumPy generator `numpy`, both from one `seed`.

    Python's generator samples a scalar ten times faster than NumPy's.
    """

    def __init__(self, seed: int | str) -> None:
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))

    def sample_bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def sample_category(self, **weights: float) -> str:
        """Return one of the keyword names in `weights`, with a probability proportional to its value."""
        return self.choices(list(weights), list(weights.values()))[0]

    def sample_distortion(self, std: float) -> np.ndarray:
        """Return the (2, 2) identity matrix plus Gaussian noise with standard deviation `std`."""
        return np.eye(2) + std * self.numpy.standard_normal((2, 2))
