"""How values become the bytes of a blob or a log. docs/formats.md is the specification."""
