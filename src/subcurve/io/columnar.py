"""Read Parquet and Feather, whose columns keep their types."""

from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io import limits
from subcurve.io.cells import NumberFormat, spelled
from subcurve.io.frames import LABEL, Frame
from subcurve.io.messages import quoted

_TYPED = "Carried, being categories, dates or durations"
pa.array(pd.array([], "period[D]"))  # pandas teaches Arrow its periods and intervals only on first use.


def read_parquet(file: IO[bytes] | None, path: str, form: NumberFormat) -> Frame:
    from pyarrow.parquet import ParquetDataset

    dataset = ParquetDataset(source := file or path)
    groups = [group for part in dataset.fragments for group in part.row_groups]
    limits.check_shape(sum(group.num_rows for group in groups), len(dataset.schema))
    limits.check_limit(sum(group.total_byte_size for group in groups), 8 * limits.MAX_CELLS, "bytes")
    flat = [field.name for field in dataset.schema if not pa.types.is_nested(field.type)]
    # As dictionaries, repeated strings can be measured before they are spelled out.
    coded = [name for name in flat if not pa.types.is_dictionary(dataset.schema.field(name).type)]
    return _as_frame(ParquetDataset(source, read_dictionary=coded).read(flat, use_threads=False), dataset.schema, form)


def read_feather(file: IO[bytes], form: NumberFormat) -> Frame:
    table = pa.ipc.open_file(file).read_all()
    limits.check_shape(*table.shape)
    flat = [index for index, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    return _as_frame(table.select(flat), table.schema, form)


def _as_frame(table: pa.Table, schema: pa.Schema, form: NumberFormat) -> Frame:
    table.validate(full=True)
    coded = [part for column in table.columns if pa.types.is_dictionary(column.type) for part in column.chunks]
    lengths = (pc.binary_length(part.dictionary.cast(pa.large_string())).take(part.indices) for part in coded)
    limits.check_limit(sum(pc.sum(part).as_py() or 0 for part in lengths), limits.MAX_BYTES, "bytes of text")
    # Parquet stores only categories of text as such. For the others there is pandas' word.
    described = (schema.pandas_metadata or {}).get("columns", [])
    categories = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}
    categories |= {field.name for field in schema if pa.types.is_dictionary(field.type)}

    # NumPy's types would round a long id that has a gap, and make objects of decimals.
    exact = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    data = table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if any(f(kind) for f in exact) else None)
    has_ids = any(data.index.names) or not pd.RangeIndex(len(data)).identical(data.index)
    ids = [
        (name or "", pd.Series(data.index.get_level_values(i))) for i, name in enumerate(data.index.names) if has_ids
    ]
    columns = [*ids, *data.items()]
    frame = Frame([str(name) for name, _ in columns], None, np.arange(len(data)) + 1, number_format=form)
    frame.notes = [f"Left out {quoted(f.name)}: its cells are nested." for f in schema if pa.types.is_nested(f.type)]
    frame.values = np.full((len(data), len(columns)), np.nan, order="F")
    frame.places, texts = np.full(frame.values.shape, -1, np.int32, order="F"), [pa.array([], pa.large_string())]
    for index, (name, column) in enumerate(columns):
        frame.typed[index] = column
        kind = column.cat.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
        if pd.api.types.is_numeric_dtype(kind) and kind.kind != "b":
            frame.values[:, index] = column.to_numpy(float, na_value=np.nan)
        else:
            frame.places[:, index] = np.arange(len(data)) + len(data) * (len(texts) - 1)
            texts.append(pa.array(spelled(column), pa.large_string()))
        if index < len(ids) or str(name) in categories or kind.kind in "mM" or isinstance(kind, pd.PeriodDtype):
            frame.labels[index] = LABEL if index < len(ids) else _TYPED
    frame.text = pa.concat_arrays(texts).take
    return frame.parsed()
