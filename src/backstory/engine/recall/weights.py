"""Written by `benchmarks/fit.py`. A ranking signal has a weight for questions and one for tasks."""

RANKING: dict[str, tuple[float, float]] = {
    "semantic": (0.69, 2.43),
    "rare terms": (-0.16, 1.42),
    "related words": (6.67, 7.12),
    "exchange meaning": (2.64, 3.74),
    "preceding words": (2.98, 2.95),
    "was asked": (1.15, 0.71),
    "earlier turns": (-0.44, 3.59),
    "later turns": (0.67, 2.2),
    "conversation words": (6.35, 7.96),
    "conversation meaning": (2.31, 1.43),
    "speaker": (2.58, 2.88),
    "substance": (0.74, 2.13),
    "question": (-0.72, -1.27),
    "rule": (0.15, 2.97),
    "names code": (2.03, 2.01),
    "action": (-3.98, -4.94),
    "opening": (0.58, -2.83),
    "says when": (1.68, 1.68),
    "in period": (3.47, 3.75),
    "near period": (1.22, 1.08),
    "looked back on": (2.41, 2.69),
    "outcome": (2.67, 1.55),
    "kindred": (4.63, 8.11),
    "graph": (0.99, 1.55),
    "standing": (1.0, 1.0),
    "note": (1.5, 1.5),
    "recency": (0.3, 0.3),
    "keyword": (1.0, 1.0),
    "late": (1.0, 1.0),
}

GATE: dict[str, float] = {
    "meaning": 8.58,
    "best word": 2.74,
    "on topic": 14.88,
    "three rarest terms": 1.6,
    "about us": 1.51,
    "textbook question": -4.65,
    "memories": -0.91,
    "constant": -5.17,
}

KEYWORD_GATE: dict[str, float] = {
    "three rarest terms": 3.37,
    "about us": 1.02,
    "textbook question": -4.59,
    "memories": -0.55,
    "constant": -2.52,
}
