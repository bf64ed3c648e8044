from typing import Any


def number_spans(network: Any) -> Any:  # TEMP
    return network.parameter_spans
