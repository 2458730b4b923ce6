"""`print` of what stock cannot show."""
