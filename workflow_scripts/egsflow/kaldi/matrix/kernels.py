"""The arithmetic of Kaldi's matrix compression, compiled.

Equal bytes need Kaldi's own mix of float and double, so every cast here matters and fast-math
stays off. Reach this module through `compression.load_kernels`.

`data` is always a CM matrix after its header. A scale is a header's minimum and range.
"""

from typing import Any

import numpy as np
from numba import float32, float64, int32, uint8, uint64
from numpy.typing import NDArray

from egsflow.compiled import helper, kernel
from egsflow.lanes import (
    LANES,
    add_in_double,
    if_at_most,
    load,
    load_bytes,
    spread,
    store,
    transpose,
)

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]
Knots = tuple[float, float, float, float]


@helper
def _put_uint16(out: Bytes, at: int, value: int) -> None:
    out[at] = value & 255
    out[at + 1] = value >> 8


@helper
def _knots(data: Bytes, column: int, minimum: float, span: float) -> Knots:
    """The values of a column's 0th, 25th, 75th and 100th percentiles."""
    step = span * float32(1.52590218966964e-05)
    at = 8 * column
    return (
        minimum + step * float32(data[at] + 256 * data[at + 1]),
        minimum + step * float32(data[at + 2] + 256 * data[at + 3]),
        minimum + step * float32(data[at + 4] + 256 * data[at + 5]),
        minimum + step * float32(data[at + 6] + 256 * data[at + 7]),
    )


@helper
def _between(low: float, high: float, steps: int, step_size: float) -> float:
    return float32(float64(low) + float64((high - low) * float32(int32(steps))) * step_size)


@helper
def _value_of(code: int, knots: Knots) -> float:
    if code <= 64:
        return _between(knots[0], knots[1], code, 1 / 64.0)
    if code <= 192:
        return _between(knots[1], knots[2], code - 64, 1 / 128.0)
    return _between(knots[2], knots[3], code - 192, 1 / 63.0)


@helper
def _fill_values(knots: Knots, table: Floats) -> None:
    """`_value_of` for all codes, in loops without branches so that they vectorize."""
    for step in range(64):
        table[step] = _between(knots[0], knots[1], step, 1 / 64.0)
    for step in range(128):
        table[64 + step] = _between(knots[1], knots[2], step, 1 / 128.0)
    for step in range(64):
        table[192 + step] = _between(knots[2], knots[3], step, 1 / 63.0)
    table[64] = _value_of(64, knots)
    table[192] = _value_of(192, knots)


@helper
def _encode(values: Floats, knots: Knots, codes: Bytes) -> None:
    p0, p25, p75, p100 = knots
    for index in range(len(values)):
        value = values[index]
        is_low, is_middle = value < p25, value < p75
        low = p0 if is_low else (p25 if is_middle else p75)
        high = p25 if is_low else (p75 if is_middle else p100)
        steps = float32(64) if is_low else (float32(128) if is_middle else float32(63))
        first = float32(0) if is_low else (float32(64) if is_middle else float32(192))
        scaled = (value - low) / (high - low) * steps
        # Kaldi's cast of NaN or of a huge value gives the lowest integer on x86.
        scaled = scaled if (scaled > 0) & (scaled < float32(2**31)) else float32(0)
        scaled = scaled if scaled < steps else steps
        # Kaldi adds 0.5 in double. This is exactly that, in floats, of which a vector holds more.
        whole = np.floor(scaled)
        codes[index] = uint8(int32(first + whole + float32(scaled - whole >= float32(0.5))))


@helper
def _to_uint16(value: float, minimum: float, span: float) -> int:
    fraction = min(max((value - minimum) / span, float32(0)), float32(1))
    return int32(float64(fraction * float32(65535)) + 0.499)


@helper
def _span(minimum: float, maximum: float) -> float:
    if maximum == minimum:
        maximum = float32(float64(minimum) + (1.0 + abs(float64(minimum))))
    return maximum - minimum


@helper
def _put_percentiles(out: Bytes, column: int, p0: int, p25: int, p75: int, p100: int) -> None:
    p0 = min(p0, 65532)
    p25 = min(max(p25, p0 + 1), 65533)
    p75 = min(max(p75, p25 + 1), 65534)
    for index, value in enumerate((p0, p25, p75, max(p100, p75 + 1))):
        _put_uint16(out, 8 * column + 2 * index, value)


@helper
def _bin_of_rank(counts: NDArray[np.int32], rank: int) -> tuple[int, int]:
    """The bin that holds the item of that rank, and the item's rank within the bin."""
    index = 0
    # Eight bins at a time first: their sum does not wait on the running rank.
    while index + 8 < len(counts):
        eight = 0
        for step in range(8):
            eight += counts[uint64(index + step)]
        if rank < eight:
            break
        rank, index = rank - eight, index + 8
    while rank >= counts[uint64(index)]:
        rank -= counts[uint64(index)]
        index += 1
    return index, rank


@helper
def _select(
    levels: NDArray[np.int32], coarse: NDArray[np.int32], rank: int, fine: NDArray[np.int32]
) -> int:
    """The 16-bit level of that rank, given the histogram of the levels' high bytes."""
    high, rank = _bin_of_rank(coarse, rank)
    fine[:] = 0
    for level in levels:
        if level >> 8 == high:
            fine[uint64(level & 255)] += 1
    return 256 * high + _bin_of_rank(fine, rank)[0]


@helper
def _quartiles(
    levels: NDArray[np.int32], coarse: NDArray[np.int32], fine: NDArray[np.int32]
) -> tuple[int, int]:
    """The levels of the two ranks that Kaldi takes for the 25th and 75th percentiles."""
    rank = len(levels) // 4
    if len(levels) > 40:
        coarse[:] = 0
        for level in levels:
            coarse[uint64(level >> 8 & 255)] += 1
        return _select(levels, coarse, rank, fine), _select(levels, coarse, 3 * rank, fine)
    # For so few, comparing all pairs beats clearing histograms, and a sort's branches too.
    lower = upper = 0
    for level in levels:
        below = 0
        for other in levels:
            below += other < level
        lower = max(lower, level if below <= rank else 0)
        upper = max(upper, level if below <= 3 * rank else 0)
    return lower, upper


@helper
def _values_of(codes: Any, segments: Floats, column: int) -> Any:
    """`_value_of` for a vector of codes. `segments` has three starts and three widths a column."""
    lower, upper = spread(64), spread(192)

    def by_segment(first: float, second: float, third: float) -> Any:
        rest = if_at_most(codes, upper, spread(second), spread(third))
        return if_at_most(codes, lower, spread(first), rest)

    start = by_segment(segments[column, 0], segments[column, 1], segments[column, 2])
    width = by_segment(segments[column, 3], segments[column, 4], segments[column, 5])
    # Doubling is exact, and turns the first segment's 64 steps into the second's 128.
    steps = if_at_most(codes, lower, codes + codes, codes - by_segment(0, 64, 192))
    return add_in_double(start, width * steps, 1 / 128.0, codes - upper, 1 / 63.0)


@kernel
def decode(data: Bytes, minimum: float, span: float, rows: int, first: int, out: Floats) -> None:
    """Decode `len(out)` rows, from row `first` on, of a matrix that has `rows` rows."""
    count, columns = out.shape
    minimum, span, codes = float32(minimum), float32(span), 8 * columns + first
    if not out.flags.c_contiguous:
        raise ValueError("the rows to decode into must be contiguous")
    # A row narrower than a vector spills into those after it, so the last few go one by one.
    tiled = count - (LANES - 1) // max(columns, 1)
    tiled = tiled if tiled >= LANES else 0
    segments, tile = np.empty((columns, 6), np.float32), np.empty(LANES * LANES, np.float32)
    for column in range(columns):
        p0, p25, p75, p100 = _knots(data, column, minimum, span)
        segments[column] = p0, p25, p75, p25 - p0, p75 - p25, p100 - p75
    # The last tile of each direction overlaps the one before it.
    for next_row in range(0, tiled, LANES):
        row = min(next_row, tiled - LANES)
        for next_column in range(0, columns, LANES):
            left = max(min(next_column, columns - LANES), 0)
            for lane in range(LANES):
                column = uint64(min(left + lane, columns - 1))
                own = load_bytes(data, codes + np.intp(column) * rows + row)
                store(tile, lane * LANES, _values_of(own, segments, column))
            transpose(tile, 0)
            for lane in range(LANES):
                store(out, (row + lane) * columns + left, load(tile, lane * LANES))
    for column in range(columns if tiled < count else 0):
        knots = _knots(data, column, minimum, span)
        for row in range(tiled, count):
            out[row, column] = _value_of(data[codes + column * rows + row], knots)


@kernel
def decode_each(
    stored: Bytes, spans: Numbers, scales: Floats, indexes: Numbers, out: Floats
) -> None:
    """A span is the offset of a matrix's data, its number of rows and the first row wanted."""
    for each, index in enumerate(indexes):
        offset, rows, first = spans[each]
        minimum, span = float64(scales[each, 0]), float64(scales[each, 1])
        decode(stored[offset:], minimum, span, rows, first, out[index])


@kernel
def _compress(values: Floats, two_bytes: bool, out: Bytes) -> tuple[float, float]:
    """Write what follows the header of a CM matrix or, with `two_bytes`, of a CM2 matrix.

    Returns the header's minimum and range.
    """
    flat = values.reshape(-1)
    minimum = maximum = flat[0]
    for value in flat:
        minimum = value if value < minimum else minimum
        maximum = value if value > maximum else maximum
    span = _span(minimum, maximum)
    if not np.isfinite(span):
        return minimum, span
    if two_bytes:
        for index in range(len(flat)):
            _put_uint16(out, 2 * index, _to_uint16(flat[index], minimum, span))
    else:
        compress_columns(values, minimum, span, out)
    return minimum, span


@kernel
def compress_columns(values: Floats, minimum: float, span: float, out: Bytes) -> None:
    """The data of a CM matrix with that scale."""
    rows, columns = values.shape
    column_values = np.empty(rows, np.float32)
    levels = np.empty(rows, np.int32)
    coarse, fine = np.empty(256, np.int32), np.empty(256, np.int32)
    for column in range(columns):
        for row in range(rows):
            column_values[row] = values[row, column]
        # Quantizing keeps the order, so percentiles can be found by counting levels.
        lowest, highest = int32(65535), int32(0)
        for row in range(rows):
            levels[row] = level = _to_uint16(column_values[row], minimum, span)
            lowest, highest = min(lowest, level), max(highest, level)
        p25, p75 = _quartiles(levels, coarse, fine)
        _put_percentiles(out, column, lowest, p25, p75, highest)
        start = 8 * columns + column * rows
        _encode(column_values, _knots(out, column, minimum, span), out[start : start + rows])


@kernel
def _requantize(
    data: Bytes,
    minimum: float,
    span: float,
    rows: int,
    columns: int,
    first: int,
    count: int,
    out: Bytes,
) -> tuple[float, float]:
    """`_compress` of `decode`, for more than eight rows, without leaving the 256 codes.

    This needs values that rise with their codes, which rounding can spoil in a nearly constant
    column. The range returned is then NaN, and the caller takes the long way.
    """
    minimum, span = float32(minimum), float32(span)
    counts = np.empty(256, np.int32)
    quartiles = np.empty((columns, 4), np.float32)
    for column in range(columns):
        knots = _knots(data, column, minimum, span)
        if not (
            knots[0] <= knots[1] <= knots[2] <= knots[3]
            and _value_of(64, knots) <= _value_of(65, knots)
            and _value_of(192, knots) <= _value_of(193, knots)
        ):
            return minimum, float32(np.nan)
        start = 8 * columns + column * rows + first
        counts[:] = 0
        for code in data[start : start + count]:
            counts[code] += 1
        highest = 255
        while counts[highest] == 0:
            highest -= 1
        lower, within = _bin_of_rank(counts, count // 4)
        upper = lower + _bin_of_rank(counts[lower:], within + 2 * (count // 4))[0]
        for index, code in enumerate((_bin_of_rank(counts, 0)[0], lower, upper, highest)):
            quartiles[column, index] = _value_of(code, knots)

    new_minimum = quartiles[:, 0].min()
    new_span = _span(new_minimum, quartiles[:, 3].max())
    table, new_codes = np.empty(256, np.float32), np.empty(256, np.uint8)
    for column in range(columns):
        _put_percentiles(
            out,
            column,
            _to_uint16(quartiles[column, 0], new_minimum, new_span),
            _to_uint16(quartiles[column, 1], new_minimum, new_span),
            _to_uint16(quartiles[column, 2], new_minimum, new_span),
            _to_uint16(quartiles[column, 3], new_minimum, new_span),
        )
        _fill_values(_knots(data, column, minimum, span), table)
        _encode(table, _knots(out, column, new_minimum, new_span), new_codes)
        start, target = 8 * columns + column * rows + first, 8 * columns + column * count
        old, new = data[start : start + count], out[target : target + count]
        for row in range(count):
            new[row] = new_codes[old[row]]
    return new_minimum, new_span


@kernel
def requantize_each(
    stored: Bytes, spans: Numbers, scales: Floats, count: int, columns: int, out: Bytes
) -> Floats:
    """Write the data at the end of each row of `out`, and return the new scales."""
    new_scales = np.empty_like(scales)
    for index in range(len(out)):
        offset, rows, first = spans[index]
        data, new = stored[offset:], out[index, -columns * (8 + count) :]
        minimum, span = float64(scales[index, 0]), float64(scales[index, 1])
        scale = _requantize(data, minimum, span, rows, columns, first, count, new)
        if not np.isfinite(scale[1]):
            values = np.empty((count, columns), np.float32)
            decode(data, minimum, span, rows, first, values)
            scale = _compress(values, False, new)
        new_scales[index] = scale
    return new_scales


@kernel
def compress_each(matrices: Floats, two_bytes: bool, out: Bytes) -> Floats:
    """Write the data at the end of each row of `out`, and return the scales."""
    count, rows, columns = matrices.shape
    scales = np.empty((count, 2), np.float32)
    size = 2 * rows * columns if two_bytes else columns * (8 + rows)
    for index in range(count):
        scales[index] = _compress(matrices[index], two_bytes, out[index, -size:])
    return scales


@kernel
def splice_each(
    stored: Bytes, entries: Numbers, scales: Floats, firsts: Numbers, out: Floats
) -> None:
    """Decode a few rows of each of many matrices, repeating edge rows.

    An entry is a form (0 for floats, then 1 to 3 for CM to CM3), an offset and a number of rows.
    """
    _, width, columns = out.shape
    for index in range(len(out)):
        form, offset, rows = entries[index]
        minimum, span = scales[index]
        data, spliced, first = stored[offset:], out[index], firsts[index]
        if form == 1:
            for column in range(columns):
                knots, start = _knots(data, column, minimum, span), 8 * columns + column * rows
                for step in range(width):
                    code = data[start + min(max(first + step, 0), rows - 1)]
                    spliced[step, column] = _value_of(code, knots)
            continue
        unit = float32(float64(span) * (1 / 65535.0 if form == 2 else 1 / 255.0))
        for step in range(width):
            at = min(max(first + step, 0), rows - 1) * columns
            if form == 0:
                spliced[step] = data[4 * at : 4 * (at + columns)].view(np.float32)
                continue
            for column in range(columns):
                cell = at + column
                level = data[2 * cell] + 256 * data[2 * cell + 1] if form == 2 else data[cell] + 0
                spliced[step, column] = minimum + float32(level) * unit
