"""Finds, orders and packs memories. `pipeline.py` shows the stages."""
