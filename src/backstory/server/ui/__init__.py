"""The web page. It is rendered here; its one script only makes search follow typing."""
