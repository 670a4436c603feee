"""REST, MCP and the web page. Each parses, calls the engine once and renders."""
