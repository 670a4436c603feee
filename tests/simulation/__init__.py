"""Two members and a server, with all that can befall them, against a model of what must and must not be where."""
