"""One call of a plan or a loaded kernel, from its arrays to the work that it queues."""
