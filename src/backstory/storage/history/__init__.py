"""Conversations, exchanges, steps and their links: what is worked out from passages whenever those change."""
