"""Written by `python -m benchmarks.fit`. Each adds to the log of the odds."""

PASSAGE: dict[str, float] = {
    "semantic": 3.29,
    "rare terms": 0.16,
    "related words": 8.89,
    "preceding words": 4.41,
    "conversation words": 6.26,
    "conversation meaning": 3.49,
    "speaker": 2.66,
    "substance": 0.81,
    "question": -0.82,
    "rule": 0.7,
    "names code": 1.12,
    "action": -3.48,
    "noise": -3.34,
    "closing": 1.19,
    "in period": 3.52,
    "outcome": 1.58,
    "standing": 1.0,
    "note": 1.5,
    "recency": 0.3,
    "keyword": 1.0,
    "deep in a request": -2.0,
}

EXCHANGE: dict[str, float] = {
    "passages": 0.49,
    "meaning": 4.3,
    "best passage": 1.36,
    "rare terms": 1.82,
    "share of terms": -1.94,
    "conversation words": 2.71,
    "conversations back": -0.47,
    "exchanges after it": -0.41,
    "routine": -1.04,
    "this branch": 0.5,
    "files touched here": 2.27,
}

SILENCE: dict[str, float] = {
    "constant": 5.91,
    "like its own turns": 4.07,
    "in its own words": 0.99,
    "chores": 2.57,
    "known terms": -1.6,
    "on topic": -4.95,
    "asks": -0.71,
    "long": 2.99,
    "memories": 0.64,
    "best meaning": -2.67,
}
