"""What happens around a conversation."""
