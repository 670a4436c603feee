"""Fits weights so that a softmax over each example's rows picks a wanted one."""

from typing import NamedTuple

import numpy as np

ROUNDS = 30


class Example(NamedTuple):
    signals: dict  # For each name, a value for each row.
    wanted: np.ndarray
    weight: float


def fitted(examples, fixed, ridge):
    """By Newton's method. `ridge` holds back each weight, in units of its signal's spread."""
    names = [name for name in examples[0].signals if name not in fixed]
    table = np.concatenate([np.column_stack([one.signals[name] for name in names]) for one in examples]).astype(float)
    given = np.concatenate(
        [sum((one.signals[name] * fixed[name] for name in fixed), np.zeros(len(one.wanted))) for one in examples]
    )
    sizes, wanted = [len(one.wanted) for one in examples], np.concatenate([one.wanted for one in examples])
    starts, group = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(examples)), sizes)
    counts = np.array([one.weight for one in examples])
    spread = [
        0 if name == "constant" else column[column != 0].std() or 0.3
        for name, column in zip(names, table.T, strict=True)
    ]
    penalty = ridge * np.square(spread) + 1e-6

    def assessed(weights):
        scores = table @ weights + given
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[group]) + 1e-300
        every, right = np.add.reduceat(odds, starts), np.add.reduceat(odds * wanted, starts)
        loss = penalty @ weights**2 / 2 - counts @ np.log(right / every)
        return loss, odds / every[group], odds * wanted / right[group]

    weights = np.zeros(len(names))
    for _ in range(ROUNDS):
        loss, chances, targets = assessed(weights)
        centred = table - np.add.reduceat(table * chances[:, None], starts)[group]
        curve = (centred.T * chances * counts[group]) @ centred + np.diag(penalty)
        step = np.linalg.solve(curve, ((chances - targets) * counts[group]) @ table + penalty * weights)
        weights = next((tried for half in range(12) if assessed(tried := weights - step / 2**half)[0] < loss), weights)
    return {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True)} | fixed
