"""The cache of decoded images."""

from dataclasses import dataclass
from pathlib import Path

from unbraid.data.cache import store


@dataclass(frozen=True)
class CacheState:
    """Sizes are in bytes."""

    folder: Path
    packs: int
    in_use: int
    size: int
    limit: int
    freed: int | None

    def __str__(self) -> str:
        freed = "" if self.freed is None else f"Freed {self.freed / 1e6:,.1f} MB.\n"
        return (
            f"{freed}Folder: {self.folder}\n"
            f"Packs:  {self.packs} ({self.in_use} in use)\n"
            f"Size:   {self.size / 1e6:,.1f} MB of at most {self.limit / 1e9:g} GB"
        )


def cache(*, clear: bool = False) -> CacheState:
    """The cache of decoded images. `clear` first deletes every pack that no job is using."""
    freed = store.shrink_to(0) if clear else None
    entries = store.entries()
    return CacheState(
        folder=store.packs_folder(),
        packs=len(entries),
        in_use=sum(entry.in_use for entry in entries),
        size=sum(entry.size for entry in entries),
        limit=store.cap_bytes(),
        freed=freed,
    )
