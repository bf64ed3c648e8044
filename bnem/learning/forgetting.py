"""TEMP: Model.unlearned."""

from bnem.model.base import Model


def without_learned_numbers(model: Model) -> Model:  # TEMP: model.unlearned()
    return model.unlearned()
