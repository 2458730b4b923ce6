"""Native code for the host's side of a launch: a bytecode, and its interpreter."""
