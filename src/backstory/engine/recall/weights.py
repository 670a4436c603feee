RANKING: dict[str, tuple[float, float]] = {"semantic": (5, 5), "late": (5, 5)}
GATE: dict[str, float] = {}
KEYWORD_GATE: dict[str, float] = {}
