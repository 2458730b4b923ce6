"""Makes an interpreter typed, if UPSTREAM_MODE says so."""

import os
import threading
import warnings

_first = threading.Lock()


def allow_numpy_2_5():
    """Stock needs this name to compile at all, and its run must not import our package."""
    import numpy as np

    vars(np).setdefault("row_stack", lambda: None)


def install_if_typed():
    """Importing our package makes device functions, and each of those comes back here."""
    if os.environ["UPSTREAM_MODE"] != "typed" or not _first.acquire(blocking=False):
        return
    import numba_addrspace as nas

    nas.install()
    warn = warnings.warn_explicit

    def warn_and_log(message, category, *args, **kwargs):
        """Write each fallback to a file, where no test's warning filter can hide it."""
        if category is nas.AddressSpaceWarning:
            with open(os.environ["UPSTREAM_FALLBACKS"], "a") as log:
                print(os.environ.get("PYTEST_CURRENT_TEST"), repr(message), file=log)
        warn(message, category, *args, **kwargs)

    warnings.warn_explicit = warn_and_log
