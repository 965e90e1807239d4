"""How each family spells calls, as data, and the one parser that reads them all."""
