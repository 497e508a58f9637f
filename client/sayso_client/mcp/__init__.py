"""A proxy that puts any MCP server behind Sayso. `sayso-client mcp` is its public face."""
