"""How often a model calls the right tool with the right arguments."""
