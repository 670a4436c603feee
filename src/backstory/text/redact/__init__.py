"""Removes secrets from text, in linear time. Finders yield spans, and `removal` replaces them."""

from backstory.text.redact.removal import MARGIN, abridged, redact, secrets_in
from backstory.text.redact.spans import MARK

__all__ = ["MARGIN", "MARK", "abridged", "redact", "secrets_in"]
