"""Retain, recall and forget."""
