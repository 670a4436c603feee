"""The one door to memory. The command line, MCP, REST, the web page and Python call only what is here."""
