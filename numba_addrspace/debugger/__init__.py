"""What runs inside cuda-gdb."""

from pathlib import Path

# A script for `source`. It cannot be imported here, since it needs the debugger's `gdb` module.
PRINTERS = Path(__file__).with_name("printers.py")
