"""JSON Schema: following references, simplifying, rewriting and validating. Nothing else walks a schema."""
