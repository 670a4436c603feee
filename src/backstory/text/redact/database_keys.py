"""Composite keys of a database, such as `Order#2024-01-01`, which have the look of a password."""

from backstory.text.redact.spans import Pattern, Span

_COMPOSITE = Pattern(r"[A-Za-z][A-Za-z_-]{0,30}+\d{0,6}+(?:#[\w.:@+{}<>-]{1,64}+){1,8}+#?")
_LINK = r"""(?:[ ](?:is|was|be|like|of|to|looks|should|becomes|value|format|now|e\.g\.)){0,3}[\s"'`:=(,*\\]{1,8}
    (?:\{[ ]?["']?S["']?:[ ]?["'])?$"""
_NAMED = Pattern(
    rf"""(?ix)(?:(?:sort|partition|range|hash|row|primary|composite|compound|cluster(?:ing)?|shard|index|cache|item
    |record|lookup|unique|foreign|dynamo(?:db)?)[ _-]?keys?|\b[gl]si[\d_-]*+[ps]k|begins_with){_LINK}"""
)
# `sk` may also be a secret key, so its value must show more of a key's build.
_ABBREVIATED = Pattern(rf"(?ix)\b[ps]k{_LINK}")
_HAS_AN_ENTITY_OR_DATE = Pattern(r"^[A-Z_]{3,}+#|#\d{4}-\d\d|#\d++(?:#|$)|#[\da-f]{8}-")
_FIELD_AND_DATE = Pattern(r"[a-z]++(?:[A-Z][a-z]++)*?(?:At|On|Id|Date|Time)#\d{4}-\d\d")


def is_database_key(text: str, span: Span, *, follows_a_label: bool) -> bool:
    """Tells whether a span is a database key. `follows_a_label`: a word such as "password" is shortly before it."""
    start, end = span
    if text.find("#", start, start + 40) < 0 or not (key := _COMPOSITE.re.match(text, start)) or key.end() < end:
        return False
    before = text[max(0, start - 50) : start]
    if _NAMED.re.search(before) or (_ABBREVIATED.re.search(before) and _HAS_AN_ENTITY_OR_DATE.re.search(key[0])):
        return True
    return not follows_a_label and _FIELD_AND_DATE.re.match(key[0]) is not None
