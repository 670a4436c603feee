"""What an agent is told at a start, a prompt and a tool call."""
