"""What a launch or a call costs the host."""
