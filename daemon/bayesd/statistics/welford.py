"""Welford's method: the mean and variance of a stream, from three numbers that never need the values again.

Summing x and x² would lose every digit when the mean is large and the spread is small. Welford keeps the weight n,
the mean m, and the sum of squared deviations S = Σ w (x − m)². The variance is S / n. Two such summaries merge:

    n = n₁ + n₂
    m = m₁ + (m₂ − m₁) n₂ / n
    S = S₁ + S₂ + (m₂ − m₁)² n₁ n₂ / n

One value is the summary (w, x, 0), which gives Welford's update. A negative weight takes a summary back.

Welford (1962), "Note on a method for calculating corrected sums of squares and products".
Chan, Golub and LeVeque (1979), "Updating formulae and a pairwise algorithm for computing sample variances".

>>> moments = Moments(0.0, 0.0, 0.0)
>>> for value in (2.0, 4.0, 9.0):
...     moments = update(moments, value, weight=1.0)
>>> moments
Moments(weight=3.0, mean=5.0, squares=26.0)
>>> merge(moments, Moments(weight=3.0, mean=7.0, squares=10.0))
Moments(weight=6.0, mean=6.0, squares=42.0)
>>> update(moments, 9.0, weight=-1.0)
Moments(weight=2.0, mean=3.0, squares=2.0)
"""

from typing import NamedTuple

from bayesd.numeric.arrays import ROUNDING
from bayesd.numeric.compiled import helper

WEIGHT, MEAN, SQUARES = range(3)  # where an array holds moments


class Moments(NamedTuple):
    weight: float
    mean: float
    squares: float


class Comoments(NamedTuple):
    """The same for two numbers x and y, with the products Σ w (x − mean x)(y − mean y) in place of the squares."""

    weight: float
    mean_x: float
    mean_y: float
    products: float


@helper
def merge_comoments(held: Comoments, added: Comoments) -> Comoments:
    weight = held.weight + added.weight
    if weight <= ROUNDING * held.weight:  # everything has been taken back
        return Comoments(0.0, 0.0, 0.0, 0.0)
    share = added.weight / weight
    gap_x = added.mean_x - held.mean_x
    gap_y = added.mean_y - held.mean_y
    products = held.products + added.products + gap_x * gap_y * held.weight * share
    return Comoments(weight, held.mean_x + gap_x * share, held.mean_y + gap_y * share, products)


@helper
def merge(held: Moments, added: Moments) -> Moments:
    """A number's squares are its products with itself."""
    weight, mean, _, squares = merge_comoments(
        Comoments(held.weight, held.mean, held.mean, held.squares),
        Comoments(added.weight, added.mean, added.mean, added.squares),
    )
    # Taking back can leave a rounding error where nothing should be left.
    return Moments(weight, mean, squares if squares > ROUNDING * held.squares else 0.0)


@helper
def update(held: Moments, value: float, weight: float) -> Moments:
    return merge(held, Moments(weight, value, 0.0))
