"""What passes between the host and a kernel: its binary, its parameters and their layout."""
