"""REST, MCP and the web page. Each parses, calls the service once and renders."""
