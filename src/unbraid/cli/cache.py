"""`unbraid cache`."""

from typing import Annotated

from typer import Option


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete every pack that no running job is using.")
    ] = False,
) -> None:
    """Show or clear the cache of decoded images."""
    from unbraid.data.cache import store as packs

    if clear:
        print(f"Freed {packs.shrink_to(0) / 1e6:,.1f} MB.")
    entries = packs.entries()
    size, busy = sum(entry.size for entry in entries), sum(entry.in_use for entry in entries)
    print(f"Folder: {packs.packs_folder()}")
    print(f"Packs:  {len(entries)} ({busy} in use)")
    print(f"Size:   {size / 1e6:,.1f} MB of at most {packs.cap_bytes() / 1e9:g} GB")
