"""What an optional language model adds: facts, observations, reflection and pages."""
