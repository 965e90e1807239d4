"""One module for each protocol. Each exports `PROTOCOL`, and only translates."""
