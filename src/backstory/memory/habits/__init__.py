"""Rules, and the lessons that could become rules."""
