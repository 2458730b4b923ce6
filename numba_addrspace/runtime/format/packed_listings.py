"""The emulator's code for a kernel, as a blob holds it."""

import lzma

from numba_addrspace.emulator.listing import Listing
from numba_addrspace.runtime.format import container, schema
from numba_addrspace.types import FormatError

_listings = schema.Schema({})


def pack_listing(listing: Listing) -> bytes:
    """Return a listing as it is stored."""
    return lzma.compress(schema.dump(_listings.write(listing, Listing)), preset=2)


def unpack_listing(packed: bytes) -> Listing:
    """Undo `pack_listing`."""
    unpacker = lzma.LZMADecompressor(memlimit=container.MOST_BYTES)
    try:
        text = unpacker.decompress(packed, container.MOST_BYTES)
    except lzma.LZMAError as error:
        raise FormatError(f"the code for the emulator is damaged: {error}") from None
    return _listings.read(schema.parse(text, "the code for the emulator"), Listing, "listing")
