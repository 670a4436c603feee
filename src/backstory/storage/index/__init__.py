"""Search structures, all rebuilt from the database."""
