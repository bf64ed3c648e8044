"""Where a result goes, and in what form."""

from dataclasses import dataclass

from bnem.settings import Options, as_text, option, refusal, switch

RESULT_FORMATS = ("yaml", "json")
ROW_FORMATS = ("csv", "tsv")
MODEL_FORMATS = (*RESULT_FORMATS, "bif", "xmlbif", "hugin", "oobn", "xdsl", "netica", "dot", "csv")
FORMATS_OF_COMMAND = {  # what the suffix of -o may name
    "check": RESULT_FORMATS,
    "convert": MODEL_FORMATS,
    "diagnose": RESULT_FORMATS,
    "diff": RESULT_FORMATS,
    "fit": MODEL_FORMATS,
    "impute": ROW_FORMATS,
    "init": ("yaml",),
    "learn": MODEL_FORMATS,
    "query": (*RESULT_FORMATS, *ROW_FORMATS),
    "report": ("html",),
    "sample": ROW_FORMATS,
    "score": (*RESULT_FORMATS, *ROW_FORMATS),
    "sensitivity": (*RESULT_FORMATS, "html"),
    "show": (),
}


def _as_format(flag: str, value: object) -> str:
    if not isinstance(value, str) or value not in RESULT_FORMATS:
        raise refusal(flag, value, "yaml or json. Other formats go by the suffix")
    return str(value)


@dataclass(frozen=True)
class OutputOptions(Options):
    output: str | None = option(as_text)  # None or "-" is standard output
    format: str | None = option(_as_format)
    quiet: bool = switch()
