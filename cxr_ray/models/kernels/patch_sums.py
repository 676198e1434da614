"""The innermost loop of `conv_pool`'s backward pass: a weighted sum of 3 x 3 patches.

It is spelled as vectors, which stay in registers. Numba's own loops store the sum after every
term, and take twice as long.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 16
_SUMS_AT_ONCE = 18 if binding.get_host_cpu_features().get("avx512f") else 6  # or registers spill
_WORD = ir.IntType(32)


def _add_patches(_: Any, run: Any, target: Any, source: Any, terms: Any) -> Any:
    """Adds patches of `source`, each times its share, to a patch of `target`. Checks no bounds.

    run     values in each of a patch's three lines; a constant
    target  (float32 array, where the patch starts, distance between lines)
    source  (the bits of a float32 or bfloat16 array, distance between lines)
    terms   (where each patch starts, its share, how many there are)
    """
    if not isinstance(run, types.IntegerLiteral):
        return None
    pieces = [
        (line, at, min(_LANES, run.literal_value - at))
        for line in range(3)
        for at in range(0, run.literal_value, _LANES)
    ]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (into, start, into_line), (patches, patch_line), (starts, shares, count) = (
            _unpack(context, builder, *own)
            for own in zip(signature.args[1:], values[1:], strict=True)
        )
        stored = ir.IntType(source[0].dtype.bitwidth)
        for first in range(0, len(pieces), _SUMS_AT_ONCE):
            group = pieces[first:][:_SUMS_AT_ONCE]
            homes = [_place(builder, into, ir.FloatType(), start, into_line, own) for own in group]
            sums = [cgutils.alloca_once_value(builder, builder.load(h, align=1)) for h in homes]
            with cgutils.for_range(builder, count) as loop:
                origin = builder.load(builder.gep(starts, [loop.index]))
                share = builder.load(builder.gep(shares, [loop.index]))
                for total, piece in zip(sums, group, strict=True):
                    place = _place(builder, patches, stored, origin, patch_line, piece)
                    _add_times(builder, total, _floats(builder, place), share)
            for home, total in zip(homes, sums, strict=True):
                builder.store(builder.load(total), home, align=1)

    return types.void(run, target, source, terms), emit


add_patches: Any = intrinsic(prefer_literal=True)(_add_patches)


def _unpack(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Arrays as pointers, and numbers as indices."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.intp)
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    ]


def _place(
    builder: Any, array: Any, kind: Any, start: Any, stride: Any, piece: tuple[int, int, int]
) -> Any:
    line, at, lanes = piece
    within = builder.add(builder.mul(stride, stride.type(line)), stride.type(at))
    pointer = builder.gep(builder.gep(array, [within]), [start])
    return builder.bitcast(pointer, ir.VectorType(kind, lanes).as_pointer())


def _floats(builder: Any, place: Any) -> Any:
    """A bfloat16 is the upper half of a float32."""
    bits = builder.load(place, align=1)
    words = ir.VectorType(_WORD, bits.type.count)
    shifted = builder.shl(builder.zext(bits, words), words(32 - bits.type.element.width))
    return builder.bitcast(shifted, ir.VectorType(ir.FloatType(), words.count))


def _add_times(builder: Any, total: Any, values: Any, share: Any) -> None:
    one = builder.insert_element(values.type(None), share, _WORD(0))
    shares = builder.shuffle_vector(one, one, ir.VectorType(_WORD, values.type.count)(None))
    term = builder.fmul(shares, values, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
