"""An exchange as a line, in a thread or whole, and history as Markdown. Every interface shows history through these."""
