"""LLVM instructions on vectors, from which the intrinsics are built."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from dist_engine_ops.loops.processor import AVX2, AVX512, BFLOAT16

LANE, INDEX = ir.IntType(32), ir.IntType(64)
NOT_INTEGERS = {"float32": ir.FloatType(), "float64": ir.DoubleType(), "bool": ir.IntType(1)}
PAIR_LANES = 16  # Of the instruction that multiplies pairs of bfloat16.
PERMUTATIONS = {"v8f32": AVX2 and "llvm.x86.avx2.permps", "v16f32": AVX512 and "llvm.x86.avx512.permvar.sf.512"}


class Emitter:
    """Emits instructions on vectors of one length. LLVM splits them to fit the processor's registers."""

    def __init__(self, builder: Any, element: Any, lanes: int) -> None:
        self.builder, self.lanes, self._element = builder, lanes, element
        self.type = ir.VectorType(NOT_INTEGERS.get(element.name) or ir.IntType(element.bitwidth), lanes)
        self.zero = ir.Constant(self.type, None)

    @property
    def suffix(self) -> str:
        """How LLVM's functions name this type."""
        return f"v{self.lanes}{self._element.name[0]}{self._element.bitwidth}"

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def _address(self, start: Any, offset: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(start, [offset]), self.type.as_pointer())

    def load(self, start: Any, offset: Any, mask: Any = None) -> Any:
        address = self._address(start, offset)
        if mask is None:
            return self.builder.load(address, align=1, typ=self.type)
        return self.call(f"llvm.masked.load.{self.suffix}.p0", self.type, address, LANE(1), mask, self.zero)

    def store(self, vector: Any, start: Any, offset: Any, mask: Any = None) -> None:
        address = self._address(start, offset)
        if mask is None:
            self.builder.store(vector, address, align=1)
        else:
            self.call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), vector, address, LANE(1), mask)

    def shuffle(self, first: Any, second: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(LANE, len(order)), list(order)))

    def permute(self, vector: Any, lanes: Any) -> Any:
        """`shuffle` by an order that is itself a vector."""
        if instruction := PERMUTATIONS.get(self.suffix):
            return self.call(instruction, self.type, vector, lanes)
        result = vector
        for lane in map(INDEX, range(self.lanes)):
            chosen = self.builder.extract_element(vector, self.builder.extract_element(lanes, lane))
            result = self.builder.insert_element(result, chosen, lane)
        return result

    def transposed(self, rows: list[Any]) -> list[Any]:
        """Of a square. It swaps the off-diagonal blocks of ever smaller squares."""
        side, lanes = self.lanes, range(self.lanes)
        while side := side // 2:
            upper = [self.lanes + lane - side if lane & side else lane for lane in lanes]
            lower = [self.lanes + lane if lane & side else lane + side for lane in lanes]
            rows = [self.shuffle(rows[row & ~side], rows[row | side], lower if row & side else upper) for row in lanes]
        return rows

    def over_lanes(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        """Combine the two halves, then the halves of that, down to one number."""
        distance = self.lanes
        while distance := distance // 2:
            vector = combine(vector, self.shuffle(vector, vector, [lane ^ distance for lane in range(self.lanes)]))
        return self.builder.extract_element(vector, INDEX(0))

    def spread(self, scalar: Any) -> Any:
        vector = self.builder.insert_element(ir.Constant(ir.VectorType(scalar.type, self.lanes), None), scalar, LANE(0))
        return self.shuffle(vector, vector, [0] * self.lanes)

    def constant(self, number: float) -> Any:
        return ir.Constant(self.type, [number] * self.lanes)

    def first_lanes(self, count: Any) -> Any:
        numbers = ir.Constant(ir.VectorType(LANE, self.lanes), list(range(self.lanes)))
        return self.builder.icmp_signed("<", numbers, self.spread(self.builder.trunc(count, LANE)))

    def up_to(self, count: Any, emit: Callable[[Any], None]) -> None:
        """Emit code twice: with no mask, and with one for when `count` fills only some lanes. Masks are slow."""
        whole = self.builder.icmp_signed(">=", count, INDEX(self.lanes))
        either(self.builder, whole, lambda holds: emit(None if holds else self.first_lanes(count)))

    def multiply_add(self, first: Any, second: Any, total: Any) -> Any:
        """Integer factors hold pairs of bfloat16."""
        if first.type != total.type:
            return self._multiply_pairs(first, second, total)
        return self.call(f"llvm.fmuladd.{self.suffix}", self.type, first, second, total)

    def _multiply_pairs(self, first: Any, second: Any, total: Any) -> Any:
        if not BFLOAT16 or self.lanes % PAIR_LANES:
            for factors in zip(self._halves(first), self._halves(second), strict=True):
                total = self.multiply_add(*factors, total)
            return total
        sums = []
        for start in range(0, self.lanes, PAIR_LANES):
            lanes = range(start, start + PAIR_LANES)
            registers = [self.shuffle(vector, vector, lanes) for vector in (total, first, second)]
            sums.append(self.call("llvm.x86.avx512bf16.dpbf16ps.512", registers[0].type, *registers))
        return self.shuffle(sums[0], sums[-1], range(self.lanes))

    def _halves(self, pairs: Any) -> list[Any]:
        """As float32, the upper first, which is the order in which the processor adds their products."""
        upper = self.builder.and_(pairs, ir.Constant(pairs.type, [-(2**16)] * self.lanes))
        lower = self.builder.shl(pairs, ir.Constant(pairs.type, [16] * self.lanes))
        return [self.builder.bitcast(half, self.type) for half in (upper, lower)]

    def prefetch(self, start: Any, offset: Any, level: int = 1) -> None:
        """Into that level of the cache. Any address will do."""
        address = self.builder.bitcast(self.builder.gep(start, [offset]), cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), address, LANE(0), LANE(4 - level), LANE(1))


def either(builder: Any, condition: Any, emit: Callable[[bool], None]) -> None:
    with builder.if_else(condition) as branches:
        for holds, branch in zip((True, False), branches, strict=True):
            with branch:
                emit(holds)


@contextmanager
def rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """Gives the index of a loop that LLVM may not unroll. Unrolled, a tile has too few registers for its addresses."""
    with cgutils.for_range(builder, count) as steps:
        yield steps.index
        last_block = builder.block
    module = builder.module
    rule = module.add_metadata(["llvm.loop.unroll.disable"])
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = identity, rule  # LLVM wants a loop's metadata to begin with itself.
    last_block.terminator.set_metadata("llvm.loop", identity)
