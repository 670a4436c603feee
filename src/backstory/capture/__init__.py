"""Transcripts, commits and notes on their way in, and which bank a folder has."""
