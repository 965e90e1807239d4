"""What a model may write, as Lark: a whole turn, a schema's values, and users' own grammars."""
