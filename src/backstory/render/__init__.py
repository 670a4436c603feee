"""An exchange as a line, a card or whole, and history as Markdown. Every interface shows history through these."""
