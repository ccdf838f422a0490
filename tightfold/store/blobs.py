"""Large values, as chunks in one hash. Chunks come first with a time to live; a record then adopts them."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import orjson
import redis

from tightfold.errors import NotFoundError
from tightfold.store.connection import Store

CHUNK = 2**20 - 64
"""Fills one of the allocator's size classes, and stalls Redis for about 2 ms."""
_SECONDS_TO_ADOPT = 3600
_SENDERS = 3
"""Some prepare chunks while others wait for Redis, which can then sync several to disk at once."""


@dataclass(frozen=True)
class Blob:
    key: str
    parts: str
    """JSON: the size of each named part."""
    chunks: int = 0
    bytes: int = 0

    def size(self, part: str) -> int:
        """0 if it has no such part."""
        return int(orjson.loads(self.parts).get(part, 0))


@dataclass(frozen=True)
class Part:
    size: int
    chunk: Callable[[int], memoryview]
    """By its number. All but the last have CHUNK bytes."""

    @classmethod
    def of(cls, data: bytes | memoryview) -> Self:
        return cls(len(data), lambda index: memoryview(data)[index * CHUNK :][:CHUNK])


def _numbers(size: int) -> range:
    return range(-(-size // CHUNK))


def write(store: Store, parts: Mapping[str, Part], *, onto: Blob | None = None, even_if_full: bool = False) -> Blob:
    """As a new blob, or as further parts of one that no record has adopted yet."""
    onto = onto or Blob(f"tf:blob:{secrets.token_hex(16)}", "{}")
    key = onto.key
    places = [(name, index) for name, part in parts.items() for index in _numbers(part.size)]

    def send(place: tuple[str, int]) -> None:
        field, chunk = f"{place[0]}:{place[1]}", parts[place[0]].chunk(place[1])
        try:
            store.redis.pipeline(transaction=False).hset(key, field, chunk).expire(key, _SECONDS_TO_ADOPT).execute()
        except redis.exceptions.OutOfMemoryError:
            if not even_if_full:
                raise
            store.run("write_chunk", chunk, key=key, field=field, seconds=_SECONDS_TO_ADOPT)

    try:
        with ThreadPoolExecutor(_SENDERS) as pool:
            list((pool.map if len(places) > 2 else map)(send, places))
    except redis.RedisError:
        with contextlib.suppress(redis.RedisError):
            store.redis.unlink(key)
        raise
    sizes = orjson.loads(onto.parts) | {name: part.size for name, part in parts.items()}
    return Blob(key, orjson.dumps(sizes).decode(), onto.chunks + len(places), sum(sizes.values()))


def chunks(store: Store, blob: Blob, part: str) -> Iterator[bytes]:
    for index in _numbers(blob.size(part)):
        if (chunk := store.redis.hget(blob.key, f"{part}:{index}")) is None:
            raise NotFoundError("The resource was deleted while it was being read.")
        yield chunk


def read(store: Store, blob: Blob, part: str) -> bytes:
    return b"".join(chunks(store, blob, part))
