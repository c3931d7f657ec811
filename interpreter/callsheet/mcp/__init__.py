"""The MCP client. It loads the SDK only when a server is first used."""
