"""What every command does around its job: progress, warnings, summaries and output."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol, TypeVar

import click

from bnem.cli.flags.kinds import typed_on_command_line
from bnem.cli.log import log_warnings, logs_json, say
from bnem.cli.messages import STANDARD_ERROR, STANDARD_OUTPUT, ProgressLine, is_terminal, understands_escapes
from bnem.errors import Notice
from bnem.options.job import Job
from bnem.options.output import FORMATS_OF_COMMAND, RESULT_FORMATS, ROW_FORMATS, OutputOptions
from bnem.options.policy import Policy
from bnem.progress import listening

if TYPE_CHECKING:  # these import NumPy, which `bnem --help` must not wait for
    from bnem.data.writing import RowStream
    from bnem.display.terminal import Screen
    from bnem.model.base import Model

SomeJob = TypeVar("SomeJob", bound=Job)


class Streaming(Protocol):
    """A job that is still reading, and gathering warnings, while its result is written."""

    @property
    def notices(self) -> list[Notice]: ...


def split_flags(kind: type[SomeJob], flags: Mapping[str, object]) -> tuple[SomeJob, OutputOptions]:
    """A command's flags, checked: the options of its job, and where its result goes."""
    about_output = OutputOptions.keywords()
    job = kind.of({name: value for name, value in flags.items() if name not in about_output})
    return job, OutputOptions.of({name: flags.get(name) for name in about_output})


class Session(contextlib.ExitStack):
    """One run of a command. It gathers the warnings, and closes the files that the job leaves open."""

    def __init__(self, destination: OutputOptions, policy: Policy, data: Iterable[str] = ()) -> None:
        from bnem.formats.suffixes import require_suffix
        from bnem.modelfile.output import check_destination

        super().__init__()
        self.destination = destination
        self.policy = policy
        self.notices: list[Notice] = []
        self._progress = ProgressLine()
        check_destination(destination.output, data)
        require_suffix(destination.output, FORMATS_OF_COMMAND[str(click.get_current_context().command.name)])
        self._quiet = destination.quiet or logs_json()
        if not self._quiet and understands_escapes(STANDARD_ERROR):
            self.enter_context(listening(self._progress.show))
            self.callback(self._progress.clear)

    def take_turn(self) -> None:
        """Wait for any other job that is about to replace -o, and keep later ones waiting until this one ends."""
        from bnem.modelfile.output import locked

        path = self.destination.output
        if path is None or path == "-" or not os.path.isfile(path):
            return
        try:
            self.enter_context(locked(path))
        except OSError as error:
            message = f"the model cannot be locked ({error.strerror}), so of two jobs at once, one would be lost."
            self.notices.append(Notice("no-lock", message, advice="Run one --update at a time."))

    def load(self, path: str, replaceable: bool = False) -> "Model":
        """Read a model. Only if it is `replaceable` may -o name its file."""
        from bnem.formats.files import read_model
        from bnem.modelfile.output import check_destination

        if not replaceable:
            check_destination(self.destination.output, [path])
        model, notices = read_model(path)
        self.notices += notices
        return model

    def form(self) -> str | None:
        """The format to write: --format, else what the suffix of -o names, else the config file's format."""
        from bnem.formats.suffixes import chosen_format, promised_format

        if typed_on_command_line("format"):
            return chosen_format(self.destination.output, self.destination.format)
        return promised_format(self.destination.output) or self.destination.format

    def screen(self) -> "Screen":
        """What text for people is laid out on. A file or a pipe has no width."""
        from bnem.display.terminal import Screen

        if self.destination.output not in (None, "-") or not is_terminal(STANDARD_OUTPUT):
            return Screen()
        colour = understands_escapes(STANDARD_OUTPUT) and not os.environ.get("NO_COLOR")
        return Screen(shutil.get_terminal_size().columns, colour)

    def write(self, chunks: Iterable[str | bytes], reader: Streaming | None = None) -> None:
        """Write the result, unless --strict objects to a warning.

        With a `reader`, the input is still being read as the chunks are made. They are then held back until the last
        row has proved sound.
        """
        from bnem.modelfile.output import write_text

        def judged_at_the_end() -> Iterator[str | bytes]:
            yield from chunks
            if reader is not None:
                self.notices = self.policy.judge([*self.notices, *reader.notices])
            self._progress.clear()

        self.notices = self.policy.judge(self.notices)
        if self.destination.output is None and reader is None and is_terminal(STANDARD_OUTPUT):
            self.close()  # no progress line among the results
        write_text(self.destination.output, judged_at_the_end(), hold_back=reader is not None)

    def write_rows(self, rows: "RowStream", raw: bool, reader: Streaming | None = None) -> None:
        """Write rows as CSV, or with tabs if the suffix of -o asks for them."""
        from bnem.data.writing import csv_text
        from bnem.formats.suffixes import promised_format, require_suffix

        require_suffix(self.destination.output, ROW_FORMATS)
        delimiter = "\t" if promised_format(self.destination.output) == "tsv" else ","
        self.write(csv_text(rows, raw, delimiter), reader)

    def write_result(
        self,
        result: Mapping[str, object],
        as_text: Callable[["Screen"], Iterable[str]] | None = None,
        always_text: bool = False,
    ) -> None:
        """Write a job's record in the format asked for. If none is: as text on a terminal, and otherwise as YAML."""
        from bnem.formats.suffixes import require_suffix
        from bnem.modelfile.emitter import emit

        require_suffix(self.destination.output, RESULT_FORMATS)
        form = self.form()
        screen = self.screen()
        if as_text is not None and form is None and (always_text or screen.width):
            self.write(as_text(screen))
        else:
            self.write(emit(dict(result), form or "yaml"))

    def finish(self, *summary: str) -> None:
        """Print the summary, unless --quiet, and then the warnings."""
        self._progress.clear()
        if not self._quiet:
            for line in summary:
                say(line)
        log_warnings(self.notices)
