"""Programs over `Memory`: the demo, the command line, the proxy, the pages and MCP."""
