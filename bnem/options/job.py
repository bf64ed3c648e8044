"""The options that jobs have in common."""

from dataclasses import dataclass

from bnem.data.options import ReadOptions
from bnem.options.machine import MachineOptions
from bnem.options.policy import Policy
from bnem.settings import Options, group, labels


@dataclass(frozen=True)
class Job(Options):
    """All that a user asks of one job, apart from its model, its data and where its result goes."""

    policy: Policy = group(Policy)


@dataclass(frozen=True)
class DataJob(Job):
    """A job that applies a model to data."""

    latent: tuple[str, ...] = labels()
    reading: ReadOptions = group(ReadOptions, without=("survey_weight", "cluster"))
    machine: MachineOptions = group(MachineOptions)
