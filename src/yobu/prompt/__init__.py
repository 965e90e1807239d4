"""What a model is shown: its template, the history and tools that go into it, and its profile."""
