"""What numba-cuda finds in place of a GPU: one device, its context, and the driver behind them.

Importing this wraps numba-cuda's ways to the driver. They do as before for threads that do not
emulate, except that an emulated array or event stays the emulator's wherever it is used.
"""

from numba_addrspace.emulator.device import discovery, driver_api, nrt_statistics
