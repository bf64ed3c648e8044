"""TEMP: patch bnem.data.streams.CHUNK_BYTES instead."""

from bnem.data.streams import CHUNK_BYTES as CHUNK_BYTES  # TEMP
