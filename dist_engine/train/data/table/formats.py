"""The keys that say how a table's files were saved, and opening them accordingly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dist_engine.base.limits import within_memory
from dist_engine.base.urls import Location
from dist_engine.train.config.values import TextEncoding, setting
from dist_engine.train.data.encoding import FIRST_REVISION, LATEST_REVISION, Encoding
from dist_engine.train.data.files import Files, described
from dist_engine.train.data.labels import Spelling, label_key
from dist_engine.train.data.source import ENCODING, Source
from dist_engine.train.data.table.cell_dates import Order
from dist_engine.train.data.table.cell_numbers import Mark
from dist_engine.train.data.table.columns import Column, stored_columns
from dist_engine.train.data.table.files import TableFile, TextOptions, column_key
from dist_engine.train.data.table.opening import open_table
from dist_engine.train.data.table.rows import Units, keep_one_row_a_sample, leave_out_headers
from dist_engine.train.data.table.shards import family_of
from dist_engine.train.data.table.typed import TypedValues
from dist_engine.train.data.table.values import TableValues


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


class TableFormat(Source):
    target: Annotated[Names, Field(min_length=1)] = setting(..., "The column to predict, or a list of them.")
    spelling: Spelling = None
    missing: Names | None = setting(None, "The spellings of a missing value, in place of the usual ones.")
    decimal: Mark | None = setting(None, "The decimal mark, where the file does not show it.")
    date_order: Order | None = setting(None, "What a date begins with, where the file does not show it.")
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = setting(
        None, "What stands between cells, where the file does not show it."
    )
    encoding: TextEncoding = setting("utf-8", ENCODING)

    def text_options(
        self, wanted: list[str], columns: Sequence[Column] = (), units: Units | None = None
    ) -> TextOptions:
        """`units` are the training file's, for a file to predict."""
        categories = {column_key(column.name): column.categories for column in columns}

        def is_category(name: str, text: str) -> bool:
            return label_key(self.spelling)(text) in categories.get(column_key(name), ())

        def clean(file: TableFile) -> None:
            table = self.values_of(file)
            leave_out_headers(table) if units is None else keep_one_row_a_sample(table, units)

        return TextOptions(wanted, self.encoding, SEPARATORS.get(self.separator or ""), is_category, clean)

    def needed_columns(self, encoding: Encoding) -> list[str]:
        """Those that `predict` reads."""
        return [column["name"] for column in encoding.inputs["columns"]]

    def stored_options(self, encoding: Encoding, labelled: bool) -> TextOptions:
        units = None if labelled else encoding.inputs.get("units_row", {})
        return self.text_options([*self.needed_columns(encoding), *self.target], stored_columns(encoding), units)

    def values_of(self, file: TableFile, encoding: Encoding | None = None) -> TableValues:
        """With an `encoding`, what the file leaves open is as in the training file."""
        table = TypedValues(file, self.decimal, self.date_order, self.missing, self.spelling)
        if encoding is not None:
            table.usual_order = encoding.inputs["date_order"]
            if file.separator == encoding.inputs["separator"]:
                table.usual_decimal = encoding.inputs["decimal"]
        return table

    def unused_notes(self, file: Location) -> list[str]:
        family = family_of(file)
        has_encoding = family == "Parquet" and self.encoding != "utf-8"
        is_set = {"separator": self.separator, "decimal": self.decimal, "encoding": has_encoding}
        unused = [f"data.{key}" for key, value in is_set.items() if value and family != "CSV"]
        return [f"not used for {file.name}, which is {family}: {', '.join(unused)}"] * bool(unused)

    @contextmanager
    def opened(self, files: Files, wanted: list[str], revision: int = LATEST_REVISION) -> Iterator[TableValues]:
        """All of it, in this process's memory."""
        options = self.text_options(wanted)
        with within_memory(described(files)), open_table(files, options, revision == FIRST_REVISION) as file:
            file.notes += self.unused_notes(file.path)
            yield self.values_of(file)

    @contextmanager
    def reopened(self, files: Files, encoding: Encoding, labelled: bool) -> Iterator[TableValues]:
        """Files that are read as the training file was, without the rows that are no samples."""
        options = self.stored_options(encoding, labelled)
        with within_memory(described(files)), open_table(files, options, encoding.revision == FIRST_REVISION) as file:
            file.notes += self.unused_notes(file.path)
            if not labelled or encoding.revision != FIRST_REVISION:
                options.clean(file)
            yield self.values_of(file, encoding)
