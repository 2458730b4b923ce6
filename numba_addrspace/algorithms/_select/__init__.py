"""Stream compaction: keeping some elements, in order."""
