"""What all of lowering stands on: the function being compiled, data models and loops."""
