"""The process that owns a data folder, and how to talk to it."""
