"""Sharing a project's bank through a server."""
