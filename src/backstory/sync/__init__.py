"""A bank and its copy on a server."""
