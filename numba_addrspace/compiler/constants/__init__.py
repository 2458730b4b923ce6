"""Arguments that are constants: their type, and the text that tells one from another."""
