"""The way from lowered text to SSA form, and back to text for libNVVM."""
