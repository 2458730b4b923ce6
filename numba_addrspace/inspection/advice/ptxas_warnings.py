"""What ptxas and the linker warn of, in a log that Numba does not show."""

import math
from collections.abc import Iterator

from numba_addrspace._numba.library import is_debug_build
from numba_addrspace.compiler.ptxas_remarks import explained
from numba_addrspace.inspection.advice.findings import Finding, finding
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.inspection.annotated import with_short_names

_FIXES = {  # by words of the warning
    "register count": "give max_registers a value that this architecture allows",
    "maxrregcount": "give max_registers no more than 255",
    "minnctapersm": "ask launch_bounds for no more blocks than a multiprocessor can hold",
    "cannot be statically determined": "write the recursion as a loop",
}
_OTHERWISE = "change the option or the code that it names"


def ptxas_warnings(code: MachineCode) -> Iterator[Finding]:
    """Yield one for each. They come first, since the code may not be what was asked for."""
    remarks = {warning: explained(warning) for warning in code.warnings}
    if not is_debug_build(code.kernel.library):  # in which no product ever overlaps another
        for remark in dict.fromkeys(filter(None, remarks.values())):
            yield finding("ptxas", code.definition, math.inf, remark.problem, remark.fix)
    for warning in (warning for warning, remark in remarks.items() if not remark):
        fix = next((fix for words, fix in _FIXES.items() if words in warning), _OTHERWISE)
        message = f"ptxas warns: {with_short_names(warning).rstrip('.')}"
        yield finding("ptxas", code.definition, math.inf, message, fix)
