"""Triton kernels for batch norm, ReLU and 2x2 max pool in one, on channels-last tensors.

Norm and ReLU are monotonic, so a window's winner is known before the statistics are: its largest value, or
its smallest where gamma is negative. The full-size tensor is therefore read once in each direction, and the
other passes see only the winners.

A tile is ROWS windows by COLUMNS channels. Each program keeps its channels and strides over the windows, then
leaves its own partial sums: there are no atomics, and results repeat exactly.

Where IMAGE is not 0, `source` holds images of that side, padded by a pixel all round and to four channels,
and the kernels also do the 3x3 convolution by `weight`, whose output then never reaches memory.

Sizes are run-time values, so that all layers share one compilation. Channels are counted in `octets`, which
tells the compiler that it can move 16 bytes at a time.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

# Triton unrolls loops that grow a tuple, and takes no annotation for one.
# mypy: disable-error-code="assignment, var-annotated"


_kernel = triton.jit(do_not_specialize=["windows", "octets", "side", "parts"])


@triton.jit
def _columns(octets: tensor, COLUMNS: constexpr) -> tuple:
    """This program's channels, and which of them exist."""
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return columns, columns < octets * 8


@triton.jit
def _per_channel(table: tensor, row: constexpr, octets: tensor, COLUMNS: constexpr) -> tensor:
    columns, real = _columns(octets, COLUMNS)
    return tl.load(table + row * octets * 8 + columns, real, 0.0)


@triton.jit
def _taps(corner: constexpr, octets: tensor, COLUMNS: constexpr) -> tuple:
    """Where in a (channels, 3, 3, 3) weight each value of a 4x4x4 patch meets one corner of its window."""
    columns, real = _columns(octets, COLUMNS)
    places = tl.arange(0, 64)[:, None]
    y, x, colour = places // 16 - corner // 2, places // 4 % 4 - corner % 2, places % 4
    return columns * 27 + y * 9 + x * 3 + colour, real & (y >= 0) & (y < 3) & (x >= 0) & (x < 3) & (
        colour < 3
    )


@triton.jit
def _filters(weight: tensor, dtype: constexpr, octets: tensor, COLUMNS: constexpr) -> tuple:
    filters = ()
    for corner in tl.static_range(4):
        taps, used = _taps(corner, octets, COLUMNS)
        filters += (tl.load(weight + taps, used, 0.0).to(dtype),)
    return filters


@triton.jit
def _patches(images: tensor, rows: tensor, windows: tensor, IMAGE: constexpr) -> tensor:
    """The 4x4 padded pixels under each window."""
    side: constexpr = IMAGE // 2
    first = (rows // side + rows // (side * side)) * (IMAGE + 2) + rows % side
    places = tl.arange(0, 64)[None, :]
    return tl.load(images + first * 8 + places // 16 * (IMAGE + 2) * 4 + places % 16, rows < windows, 0.0)


@triton.jit
def _corner(rows: tensor, corner: constexpr, side: tensor, octets: tensor) -> tensor:
    """Where one corner of each window starts in the full-size tensor."""
    return (4 * rows - 2 * (rows % side) + corner // 2 * 2 * side + corner % 2) * octets * 8


@triton.jit
def _convolved(patches: tensor, filters: tl.tuple) -> tuple:
    values = ()
    for corner in tl.static_range(4):
        values += (tl.dot(patches, filters[corner]).to(patches.dtype).to(tl.float32),)
    return values


@triton.jit
def _loaded(pointers: tensor, rows: tensor, live: tensor, side: tensor, octets: tensor) -> tuple:
    values = ()
    for corner in tl.static_range(4):
        values += (tl.load(pointers + _corner(rows, corner, side, octets), live, 0.0).to(tl.float32),)
    return values


@triton.jit
def _winner(values: tl.tuple, sign: tensor) -> tensor:
    a, b, c, d = values
    largest = tl.maximum(tl.maximum(a, b), tl.maximum(c, d))
    smallest = tl.minimum(tl.minimum(a, b), tl.minimum(c, d))
    return tl.where(sign > 0, largest, tl.where(sign < 0, smallest, a))


@triton.jit
def _merged(counts: tensor, means: tensor, squares: tensor) -> tuple:
    """Chan's rule for the count, mean and squared deviations of groups along the first axis."""
    count = tl.sum(counts, 0, keep_dims=True)
    mean = tl.sum(counts * means, 0, keep_dims=True) / count
    return count, mean, tl.sum(squares + counts * (means - mean) * (means - mean), 0, keep_dims=True)


@_kernel
def pool(
    source: tensor, weight: tensor, gamma: tensor, winners: tensor, moments: tensor,
    windows: tensor, octets: tensor, side: tensor, IMAGE: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """Writes each window's winner, and each program's `moments` (channels, 3, programs)."""
    columns, real = _columns(octets, COLUMNS)
    part, parts = tl.program_id(1), tl.num_programs(1)
    sign = _per_channel(gamma, 0, octets, COLUMNS)
    if IMAGE:
        filters = _filters(weight, source.dtype.element_ty, octets, COLUMNS)
    counts = tl.zeros((ROWS, 1), tl.float32)
    means = tl.zeros((ROWS, COLUMNS), tl.float32)
    squares = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(part * ROWS, windows, parts * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        live = (rows < windows) & real
        if IMAGE:
            values = _convolved(_patches(source, rows, windows, IMAGE), filters)
        else:
            values = _loaded(source + columns, rows, live, side, octets)
        tl.store(winners + rows * octets * 8 + columns, _winner(values, sign), live)
        # Welford's update, four values at a time. Rows past the end hold zeros and count for nothing.
        added = tl.where(rows < windows, 4.0, 0.0)
        counts += added
        mean = (values[0] + values[1] + values[2] + values[3]) * 0.25
        gap = mean - means
        means += gap * (added / tl.maximum(counts, 1.0))
        squares += added * gap * (mean - means)
        for corner in tl.static_range(4):
            squares += (values[corner] - mean) * (values[corner] - mean)
    merged = _merged(tl.broadcast_to(counts, (ROWS, COLUMNS)), means, squares)
    for moment in tl.static_range(3):
        tl.store(moments + (columns * 3 + moment) * parts + part, merged[moment], real)


@_kernel
def settle(
    moments: tensor, gamma: tensor, beta: tensor, statistics: tensor, running_mean: tensor,
    running_var: tensor, batches: tensor, momentum: tensor, epsilon: tensor, parts: tensor, PARTS: constexpr,
) -> None:  # fmt: skip
    """One program a channel. The rows of `statistics` are the mean, 1 / deviation, scale and shift."""
    channel, channels = tl.program_id(0) + tl.arange(0, 1), tl.num_programs(0)
    pointers, live = moments + channel * 3 * parts + tl.arange(0, PARTS), tl.arange(0, PARTS) < parts
    count, mean, squares = _merged(
        tl.load(pointers, live, 0.0),
        tl.load(pointers + parts, live, 0.0),
        tl.load(pointers + 2 * parts, live, 0.0),
    )
    inverse = tl.rsqrt(squares / count + epsilon)
    scale = tl.load(gamma + channel) * inverse
    tl.store(statistics + channel, mean)
    tl.store(statistics + channels + channel, inverse)
    tl.store(statistics + 2 * channels + channel, scale)
    tl.store(statistics + 3 * channels + channel, tl.load(beta + channel) - mean * scale)
    old_mean, old_var = tl.load(running_mean + channel), tl.load(running_var + channel)
    old_batches = tl.load(batches + channel, channel == 0, 0)
    tl.debug_barrier()  # every warp reads these before one of them writes
    tl.store(running_mean + channel, (1 - momentum) * old_mean + momentum * mean)
    tl.store(running_var + channel, (1 - momentum) * old_var + momentum * squares / (count - 1))
    tl.store(batches + channel, old_batches + 1, channel == 0)


@_kernel
def activate(
    winners: tensor, statistics: tensor, outputs: tensor,
    windows: tensor, octets: tensor, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    columns, real = _columns(octets, COLUMNS)
    scale, shift = _per_channel(statistics, 2, octets, COLUMNS), _per_channel(statistics, 3, octets, COLUMNS)
    for start in range(tl.program_id(1) * ROWS, windows, tl.num_programs(1) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        places, live = rows * octets * 8 + columns, (rows < windows) & real
        normed = tl.load(winners + places, live, 0.0).to(tl.float32) * scale + shift
        tl.store(outputs + places, tl.where(normed <= 0, 0.0, normed), live)  # `maximum` would hide a NaN


@_kernel
def gather(
    winners: tensor, statistics: tensor, upstream: tensor, sums: tensor,
    windows: tensor, octets: tensor, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """Each program's share of gamma's and beta's gradients, into `sums` (2, channels, programs)."""
    columns, real = _columns(octets, COLUMNS)
    part, parts = tl.program_id(1), tl.num_programs(1)
    mean, inverse = _per_channel(statistics, 0, octets, COLUMNS), _per_channel(statistics, 1, octets, COLUMNS)
    scale, shift = _per_channel(statistics, 2, octets, COLUMNS), _per_channel(statistics, 3, octets, COLUMNS)
    for_gamma = tl.zeros((ROWS, COLUMNS), tl.float32)
    for_beta = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(part * ROWS, windows, parts * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        places, live = rows * octets * 8 + columns, (rows < windows) & real
        winner = tl.load(winners + places, live, 0.0).to(tl.float32)
        passed = tl.where(
            winner * scale + shift > 0, tl.load(upstream + places, live, 0.0).to(tl.float32), 0.0
        )
        for_gamma += passed * (winner - mean)
        for_beta += passed
    tl.store(sums + columns * parts + part, tl.sum(for_gamma, 0, keep_dims=True) * inverse, real)
    tl.store(sums + (octets * 8 + columns) * parts + part, tl.sum(for_beta, 0, keep_dims=True), real)


@_kernel
def spread(
    source: tensor, weight: tensor, statistics: tensor, upstream: tensor, totals: tensor, gradient: tensor,
    windows: tensor, octets: tensor, side: tensor, IMAGE: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """The source's `gradient` or, for images, shares of the weight's: (4 * programs, channels, 3, 3, 3)."""
    columns, real = _columns(octets, COLUMNS)
    mean, inverse = _per_channel(statistics, 0, octets, COLUMNS), _per_channel(statistics, 1, octets, COLUMNS)
    scale, shift = _per_channel(statistics, 2, octets, COLUMNS), _per_channel(statistics, 3, octets, COLUMNS)
    # Through the batch's statistics, every value has a gradient that is linear in itself.
    slope = _per_channel(totals, 0, octets, COLUMNS) * scale * inverse / (-4.0 * windows)
    offset = _per_channel(totals, 1, octets, COLUMNS) * scale / (-4.0 * windows) - slope * mean
    if IMAGE:
        filters = _filters(weight, source.dtype.element_ty, octets, COLUMNS)
        zeros = tl.zeros((64, COLUMNS), tl.float32)
        shares = (zeros, zeros, zeros, zeros)
    for start in range(tl.program_id(1) * ROWS, windows, tl.num_programs(1) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        live = (rows < windows) & real
        passed = tl.load(upstream + rows * octets * 8 + columns, live, 0.0).to(tl.float32)
        if IMAGE:
            patches = _patches(source, rows, windows, IMAGE)
            values = _convolved(patches, filters)
        else:
            values = _loaded(source + columns, rows, live, side, octets)
        winner = _winner(values, scale)
        passed = tl.where(winner * scale + shift > 0, passed * scale, 0.0)
        updated = ()
        for corner in tl.static_range(4):
            won = values[corner] == winner
            local = (values[corner] * slope + offset + tl.where(won, passed, 0.0)).to(source.dtype.element_ty)
            passed = tl.where(won, 0.0, passed)  # the first of equals takes it all
            if IMAGE:
                updated += (tl.dot(tl.trans(patches), local, shares[corner]),)
            else:
                tl.store(gradient + _corner(rows, corner, side, octets) + columns, local, live)
        if IMAGE:
            shares = updated
    if IMAGE:
        for corner in tl.static_range(4):
            taps, used = _taps(corner, octets, COLUMNS)
            tl.store(
                gradient + (tl.program_id(1) * 4 + corner) * octets * 8 * 27 + taps, shares[corner], used
            )
