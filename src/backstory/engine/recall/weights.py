"""Written by `benchmarks/fit.py`. A ranking signal has a weight for questions and one for tasks."""

RANKING: dict[str, tuple[float, float]] = {
    "semantic": (0.65, 2.37),
    "rare terms": (-0.11, 1.38),
    "related words": (7.11, 8.18),
    "exchange meaning": (2.67, 3.97),
    "preceding words": (2.87, 2.9),
    "was asked": (1.16, 0.68),
    "earlier turns": (-0.43, 3.29),
    "later turns": (0.66, 2.04),
    "conversation words": (6.38, 8.21),
    "conversation meaning": (2.25, 1.24),
    "speaker": (2.56, 2.88),
    "substance": (0.68, 2.13),
    "question": (-0.71, -1.3),
    "rule": (0.14, 2.96),
    "names code": (2.04, 1.95),
    "action": (-3.98, -4.94),
    "opening": (0.59, -2.74),
    "says when": (1.71, 1.71),
    "in period": (3.62, 3.87),
    "near period": (1.14, 1.03),
    "looked back on": (2.53, 2.78),
    "outcome": (2.58, 1.73),
    "kindred": (4.62, 8.09),
    "graph": (1.43, 2.05),
    "standing": (1.0, 1.0),
    "note": (1.5, 1.5),
    "recency": (0.3, 0.3),
    "keyword": (1.0, 1.0),
    "late": (1.0, 1.0),
}

GATE: dict[str, float] = {
    "meaning": 8.3,
    "best word": 3.68,
    "on topic": 14.43,
    "three rarest terms": 1.62,
    "about us": 1.55,
    "textbook question": -4.6,
    "memories": -0.91,
    "constant": -5.61,
}

KEYWORD_GATE: dict[str, float] = {
    "three rarest terms": 3.33,
    "about us": 1.02,
    "textbook question": -4.58,
    "memories": -0.55,
    "constant": -2.5,
}
