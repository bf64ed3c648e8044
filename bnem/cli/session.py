"""What every command does around its job: reading the model, progress, warnings, summaries and output."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NoReturn, Protocol

import click

from bnem.api.replacing import Destination, signed_text
from bnem.cli.flags import from_flags, typed_on_command_line
from bnem.cli.log import (
    DOUBTFUL,
    STANDARD_ERROR,
    STANDARD_OUTPUT,
    ProgressLine,
    is_terminal,
    log_warnings,
    logs_json,
    say,
    understands_escapes,
)
from bnem.display.terminal import Screen
from bnem.errors import Notice, Place
from bnem.formats.files import (
    check_destination,
    chosen_format,
    promised_format,
    read_model,
    require_exportable,
    require_suffix,
)
from bnem.model.base import Model
from bnem.modelfile.documents import emit
from bnem.modelfile.output import is_file, locked, write_text
from bnem.options import MODEL_FORMATS, RESULT_FORMATS, ROW_FORMATS, OutputOptions, Policy
from bnem.progress import listening

if TYPE_CHECKING:
    from bnem.data.writing import RowStream


class Streaming(Protocol):
    """A job that is still reading, and gathering warnings, while its result is written."""

    @property
    def notices(self) -> list[Notice]: ...


class Session(contextlib.ExitStack):
    """One run of a command. It gathers the warnings, and closes the files that the job leaves open."""

    def __init__(self, policy: Policy, formats: Collection[str]) -> None:
        """`formats` are those that the suffix of -o may name."""
        super().__init__()
        params = click.get_current_context().params
        self.output: str | None = params["output"]  # None or "-" is standard output
        self.writing = from_flags(OutputOptions)
        self.policy = policy
        self.notices: list[Notice] = []
        self._progress = ProgressLine()
        check_destination(self.output, params.get("data", ()))
        require_suffix(self.output, formats)
        self._updates = bool(params.get("update"))
        self._in_place = False  # -o names the model that the job starts from
        self._written: Model | None = None
        if formats != MODEL_FORMATS:  # only a model may replace its own file
            check_destination(self.output, [params[name] for name in ("model", "old", "new") if name in params])
            self.require_no_loss(self.destination.losses(None))
        self._quiet = params["quiet"] or logs_json()
        if not self._quiet and understands_escapes(STANDARD_ERROR):
            self.enter_context(listening(self._progress.show))
            self.callback(self._progress.clear)

    def take_turn(self) -> None:
        """Wait for any other job that is about to replace -o, and keep later ones waiting until this one ends."""
        if self.output is not None and is_file(self.output):
            with contextlib.suppress(OSError):  # where nothing can be locked, `_require_unchanged` is the guard
                self.enter_context(locked(self.output))

    @functools.cached_property
    def destination(self) -> Destination:
        """What is at -o, as it was when the job first looked."""
        return Destination(self.output)

    def require_no_loss(self, losses: Iterable[Notice]) -> None:
        """Refuse to replace -o if that loses work, unless --force says so."""
        if not self.writing.force:
            self.policy.judge(losses)

    def _require_unchanged(self) -> None:
        """Refuse to replace what another job or a person has saved at -o while this job ran."""
        now = Destination(self.output)
        if now.content == self.destination.content:
            return
        if not self._updates:
            self.require_no_loss(now.losses(self._written))
            return
        message = "this model was changed while the update ran, by something that a lock could not hold back."
        place = Place(0, now.path)
        self.policy.judge([Notice("no-lock", message, place=place, advice="Run the update again.", stops=True)])

    def load(self, path: str) -> Model:
        """Read a model, and keep the warnings about its file."""
        model, notices = read_model(path)
        self.notices += notices
        return model

    def load_to_refit(self, path: str) -> Model:
        """Read a model that a fit will write again, and refuse now if -o cannot hold it, or must not be lost."""
        if self._updates:
            self.take_turn()
        destination = self.destination  # before the model is read, so that no change in between is missed
        model = self.load(path)
        require_exportable(model, self.form() or "yaml")
        self._in_place = is_file(self.output) and is_file(path) and os.path.samefile(path, destination.path)
        self.require_no_loss(destination.losses_to_a_fit(model, self._in_place, self._updates))
        return model

    def form(self) -> str | None:
        """The format to write: --format, else what the suffix of -o names, else the config file's format."""
        if typed_on_command_line("format"):
            return chosen_format(self.output, self.writing.format)
        return promised_format(self.output) or self.writing.format

    def screen(self) -> Screen:
        """What text for people is laid out on. A file or a pipe has no width."""
        if self.output not in (None, "-") or not is_terminal(STANDARD_OUTPUT):
            return Screen()
        import shutil

        colour = understands_escapes(STANDARD_OUTPUT) and not os.environ.get("NO_COLOR")
        return Screen(shutil.get_terminal_size().columns, colour)

    def write(self, chunks: Iterable[str | bytes], reader: Streaming | None = None) -> None:
        """Write the result, unless --strict objects to a warning.

        With a `reader`, the input is still being read as the chunks are made. They are then held back until the last
        row has proved sound.
        """

        def judged_at_the_end() -> Iterator[str | bytes]:
            yield from chunks
            if reader is not None:
                self.notices = self.policy.judge([*self.notices, *reader.notices])
            self._progress.clear()

        self.notices = self.policy.judge(self.notices)
        if self.output is None and reader is None and is_terminal(STANDARD_OUTPUT):
            self.close()  # no progress line among the results
        write_text(self.output, judged_at_the_end(), hold_back=reader is not None, check=self._require_unchanged)

    def write_model(self, model: Model, form: str) -> None:
        """Write a model, unless that loses work."""
        chunks, notices = signed_text(model, form, self.writing.raw)
        destination = self.destination
        self.require_no_loss(
            [*destination.losses(model, self._in_place and self._updates), *destination.lost_fit(model)]
        )
        self.notices += notices
        self._written = model
        self.write(chunks)

    def keep_model(self, model: Model) -> None:
        """End an update that had no cases. The model's own file is not touched, and another gets the same model."""
        if not self._in_place:
            self.write_model(model, self.form() or "yaml")
        self.finish("There are no cases, so the model stays as it is.")

    def write_rows(self, rows: "RowStream", reader: Streaming | None = None) -> None:
        """Write rows as CSV, or with tabs if the suffix of -o asks for them."""
        from bnem.data.writing import csv_text

        require_suffix(self.output, ROW_FORMATS)
        delimiter = "\t" if promised_format(self.output) == "tsv" else ","
        self.write(csv_text(rows, self.writing.raw, delimiter, to_terminal=bool(self.screen().width)), reader)

    def write_result(
        self,
        result: Mapping[str, object],
        as_text: Callable[[Screen], Iterable[str]] | None = None,
        always_text: bool = False,
    ) -> None:
        """Write a job's record in the format asked for. If none is: as text on a terminal, and otherwise as YAML."""
        require_suffix(self.output, RESULT_FORMATS)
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

    def unconverged(self, message: str) -> NoReturn:
        """End a command whose result is written, though a fit did not converge."""
        say(message, "warning", "not-converged")
        click.get_current_context().exit(DOUBTFUL)
