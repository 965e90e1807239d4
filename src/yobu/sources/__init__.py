"""Where a model comes from: the hub, a folder or a GGUF file."""
