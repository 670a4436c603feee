"""What memories come from, besides conversations."""
