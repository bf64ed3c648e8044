"""TEMP: bnem.inference.readers."""

from typing import Any

Slice = Any


class RowReader:  # TEMP: reader_for(with_latent(model, job.latent), data, job.reading, job.machine.resources, stack)
    def __new__(cls, model: Any, data: Any, job: Any, stack: Any) -> Any:
        from bnem.inference.readers import reader_for
        from bnem.learning.overrides import with_latent

        return reader_for(with_latent(model, job.latent), data, job.reading, job.machine.resources, stack)
