"""The candidate index on PostgreSQL: full-text search and pgvector. It is made again from the tables if lost."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, func, select, text

# This hashes what a row of the index was made from, and so shows when the row is outdated.
_STAMP = "hashtext(concat(m.bank_id, m.said_at, m.entities, m.text))"
_MISSING = f"""
    SELECT m.number, m.text, m.said_at, m.entities, {_STAMP} FROM memories m LEFT JOIN search_terms s USING (number)
    WHERE m.bank_id = :bank AND m.number > :after AND s.stamp IS DISTINCT FROM {_STAMP}
    ORDER BY m.number LIMIT :limit"""
_TABLES = """
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS search_terms (
        number integer PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
        bank_id integer NOT NULL, said_at bigint NOT NULL, change boolean NOT NULL, stamp integer NOT NULL,
        terms tsvector NOT NULL);
    CREATE INDEX IF NOT EXISTS ix_search_terms ON search_terms USING gin (terms) WITH (gin_pending_list_limit = 256);
    CREATE TABLE IF NOT EXISTS search_signs (
        number integer PRIMARY KEY REFERENCES vectors ON DELETE CASCADE,
        bank_id integer NOT NULL, signs bit({bits}) NOT NULL);
    CREATE INDEX IF NOT EXISTS ix_search_signs_bank ON search_signs (bank_id);
    CREATE INDEX IF NOT EXISTS ix_search_signs ON search_signs USING hnsw (signs bit_hamming_ops)"""
# Of a longer vector, the first dimensions pick the shortlist.
BITS = 512
_MOST_SCORED = 6000


def prepare(db: Connection) -> None:
    if db.scalar(text("SELECT to_regclass('ix_search_signs')")) is None:
        for statement in _TABLES.format(bits=BITS).split(";"):
            db.exec_driver_sql(statement)


def unindexed(db: Connection, bank_id: int, after: int, limit: int) -> Sequence[Sequence[Any]]:
    return db.execute(text(_MISSING), {"bank": bank_id, "after": after, "limit": limit}).all()


def add_terms(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    statement = """
        INSERT INTO search_terms
        SELECT number, bank_id, said_at, :change, :stamp, array_to_tsvector(CAST(:terms AS text[]))
        FROM memories WHERE number = :number FOR KEY SHARE ON CONFLICT (number) DO UPDATE
        SET bank_id = excluded.bank_id, said_at = excluded.said_at, change = excluded.change,
        stamp = excluded.stamp, terms = excluded.terms"""
    db.execute(text(statement), rows)


def frequencies(db: Connection, bank_id: int, after: int, upto: int) -> Sequence[Sequence[Any]]:
    rows = f"SELECT terms FROM search_terms WHERE bank_id = {bank_id:d} AND number > {after:d} AND number <= {upto:d}"
    return db.execute(text("SELECT word, ndoc FROM ts_stat(:rows)"), {"rows": rows}).all()


def matching(
    db: Connection, weights: Mapping[str, float], rarest: Sequence[str], limit: int, changes_since: int | None
) -> list[int]:
    """Ranks the memories that have one of the `rarest` terms by their weight of terms for their length."""
    values: dict[str, Any] = {f"t{place}": _lexeme(term) for place, term in enumerate(weights)}
    score = " + ".join(
        f"{weight:f} * (terms @@ CAST(:t{place} AS tsquery))::int" for place, weight in enumerate(weights.values())
    )
    later = "" if changes_since is None else f"AND change AND said_at >= {changes_since:d}"
    statement = f"""
        WITH found AS MATERIALIZED (SELECT number, terms FROM search_terms WHERE terms @@ CAST(:any AS tsquery) {later})
        SELECT number FROM (SELECT * FROM found LIMIT {max(_MOST_SCORED, limit):d}) some_of
        ORDER BY ({score}) / (1 + length(terms) / 90.0::float8) DESC, number DESC LIMIT {limit:d}"""
    return list(db.scalars(text(statement), values | {"any": " | ".join(map(_lexeme, rarest))}))


def having_all(db: Connection, terms: Sequence[str], limit: int) -> list[int]:
    statement = """
        WITH found AS MATERIALIZED (SELECT number FROM search_terms WHERE terms @@ CAST(:every AS tsquery))
        SELECT number FROM found ORDER BY number DESC LIMIT :limit"""
    return list(db.scalars(text(statement), {"every": " & ".join(map(_lexeme, terms)), "limit": limit}))


def unsigned(db: Connection, bank_id: int, after: int, limit: int) -> list[tuple[int, bytes]]:
    statement = """
        SELECT number, v.vector FROM vectors v JOIN memories m USING (number) LEFT JOIN search_signs s USING (number)
        WHERE m.bank_id = :bank AND m.number > :after AND s.bank_id IS DISTINCT FROM m.bank_id AND v.vector <> ''
        ORDER BY m.number LIMIT :limit"""
    found = db.execute(text(statement), {"bank": bank_id, "after": after, "limit": limit})
    return [(row[0], row[1]) for row in found]


def add_signs(db: Connection, bank_id: int, signs: Mapping[int, str]) -> None:
    statement = f"""
        INSERT INTO search_signs SELECT number, :bank, CAST(hex AS bit({BITS}))
        FROM unnest(CAST(:numbers AS integer[]), CAST(:signs AS text[])) given (number, hex) JOIN vectors USING (number)
        FOR KEY SHARE OF vectors ON CONFLICT (number) DO UPDATE SET bank_id = excluded.bank_id"""
    db.execute(text(statement), {"bank": bank_id, "numbers": list(signs), "signs": list(signs.values())})


def nearest(
    db: Connection, bank_id: int, signs: str, limit: int, among: Sequence[int] | None, *, exactly: bool
) -> Sequence[Sequence[Any]]:
    """Returns a shortlist of numbers and vectors. Adding 0 keeps the planner off the approximate index."""
    if not exactly:
        # The scan walks on past other banks' vectors until it has enough of this one's.
        settings = {"hnsw.iterative_scan": "relaxed_order", "hnsw.ef_search": str(min(limit, 1000))}
        db.execute(select(*(func.set_config(name, value, True) for name, value in settings.items())))
    statement = f"""
        SELECT number, vector FROM (
            SELECT number FROM search_signs WHERE bank_id = :bank {"" if among is None else "AND number = ANY(:among)"}
            ORDER BY (signs <~> CAST(:signs AS bit({BITS}))) {"+ 0" * exactly} LIMIT {limit:d}
        ) shortlist JOIN vectors USING (number)"""
    return db.execute(text(statement), {"bank": bank_id, "signs": signs, "among": among}).all()


def _lexeme(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
