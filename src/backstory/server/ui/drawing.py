"""Coordinates for the two pictures."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

WIDTH, HEIGHT, RADIUS, LONGEST_LABEL = 720, 140, 190, 22


def growth(totals: Sequence[int]) -> str:
    """The points of a line, from zero up."""
    top = max(*totals, 1)
    return " ".join(
        f"{WIDTH * day / (len(totals) - 1):.0f},{HEIGHT - (HEIGHT - 6) * total / top:.1f}"
        for day, total in enumerate(totals)
    )


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    label: str
    mentions: int
    degrees: float
    size: float


def ring(
    mentions: Mapping[str, int], edges: Sequence[Sequence[str | int]]
) -> tuple[list[Node], list[tuple[str, float]]]:
    """Entities around a circle, where labels cannot collide, each beside the one that it is most named with."""
    strength = {frozenset(edge[:2]): int(edge[2]) for edge in edges}
    order, left = list(mentions)[:1], list(mentions)[1:]
    while left:
        order.append(max(left, key=lambda name: sum(strength.get(frozenset((name, near)), 0) for near in order[-2:])))
        left.remove(order[-1])
    degrees = {name: 360 * place / len(order) for place, name in enumerate(order)}
    most, strongest = max(mentions.values(), default=1), max(strength.values(), default=1)
    nodes = [
        Node(
            name,
            name if len(name) <= LONGEST_LABEL else f"…{name[1 - LONGEST_LABEL :]}",
            mentions[name],
            degrees[name],
            3 + 6 * math.sqrt(mentions[name] / most),
        )
        for name in order
    ]

    def point(name: str | int) -> complex:
        return cmath.rect(RADIUS, math.radians(degrees[str(name)]))

    curves = []
    for one, other, count in edges:
        start, bend, end = (
            f"{at.real:.0f},{at.imag:.0f}" for at in (point(one), (point(one) + point(other)) / 4, point(other))
        )
        curves.append((f"M{start} Q{bend} {end}", round(1 + 2.5 * int(count) / strongest, 1)))
    return nodes, curves
