"""This machine's database, and what lets memory outlive that one file."""
