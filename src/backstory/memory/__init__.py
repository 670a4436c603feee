"""The memory service, and the parts behind it."""
