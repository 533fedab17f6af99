"""The last pages of the log in memory, so that readers near its end share one read of the stream."""

import bisect

from sembus_core.fairness import LOG_CACHE_BYTES, LOG_CACHE_ENTRIES, STEP_BYTES
from sembus_core.log.entries import Entry, Page, Published


class RecentPages:
    def __init__(self, after: int) -> None:
        self.after = after  # all that follows this position is here
        self._pages: list[tuple[Page, int]] = []  # each with its size in bytes
        self._entries = 0
        self._bytes = 0

    def add(self, page: Page, size: int) -> None:
        self._pages.append((page, size))
        self._entries += len(page.entries) + 1
        self._bytes += size
        while len(self._pages) > 1 and (self._entries > LOG_CACHE_ENTRIES or self._bytes > LOG_CACHE_BYTES):
            oldest, oldest_size = self._pages.pop(0)
            self.after = oldest.position
            self._entries -= len(oldest.entries) + 1
            self._bytes -= oldest_size

    def drop(self, revisions: set[int]) -> None:
        for number in range(self._first_page_after(min(revisions) - 1), len(self._pages)):
            page, size = self._pages[number]
            kept = [
                entry
                for entry in page.entries
                if not isinstance(entry, Published) or entry.brief.revision not in revisions
            ]
            self._entries -= len(page.entries) - len(kept)
            self._pages[number] = Page(kept, page.position), size

    def page(self, after: int, limit: int) -> Page:
        """About `limit` of the entries that follow a position; fewer if they are large."""
        entries: list[Entry] = []
        position = after
        size = 0
        for number in range(self._first_page_after(after), len(self._pages)):
            page, page_size = self._pages[number]
            if entries and size + page_size > STEP_BYTES:
                break
            entries += [entry for entry in page.entries if entry.sequence > after]
            position = page.position
            size += page_size
            if len(entries) >= limit:
                break
        return Page(entries, position)

    def _first_page_after(self, after: int) -> int:
        return bisect.bisect_right(self._pages, after, key=lambda kept: kept[0].position)
