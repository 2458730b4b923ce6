"""What is settled only in the text that a link is given, since plain kernels share modules."""
