"""Attention over one block of queries and one of keys at a time, so that no scores are stored.

Scores lie as [key, query], with vectors along the queries. So softmax never combines the lanes of a
vector, and keys and values are never transposed. Forwards, each query keeps its largest score so
far, and rescales its sums when that grows. Backwards, weights are made again from the statistics.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from rushlight._backends.cpu import elements, ir, tiles, vector_math
from rushlight._backends.cpu.attention import KEY_BLOCK, QUERY_BLOCK, AttentionSpec, Words
from rushlight._backends.cpu.blocks import Blocks, Matrix
from rushlight._backends.cpu.host import Target
from rushlight._backends.cpu.ir import I32, I64, Function, Type, Value, Variable
from rushlight._backends.cpu.matmul import batch_shifts
from rushlight._backends.cpu.scheduler import DRIVER_PARAMETERS
from rushlight._core import dtypes


def generate(spec: AttentionSpec, target: Target) -> str:
    generator = (_Backward if spec.backward else _Forward)(spec, target)
    generator.emit()
    return ir.module(generator.f, *generator.blocks.helpers.values())


class _Attention:
    """A *panel* is as many queries as a register tile is wide."""

    def __init__(self, spec: AttentionSpec, target: Target) -> None:
        self.spec, self.f = spec, Function("kernel", I32, DRIVER_PARAMETERS)
        f, self.itemsize = self.f, spec.dtype.itemsize
        self.panel, self.tile_rows = (
            tiles.tile_columns(target, self.itemsize),
            tiles.tile_rows(target),
        )
        self.element = elements.register_type(spec.dtype)
        self.vector = Type(self.element, self.panel)
        self.blocks = Blocks(
            f, Type(self.element, target.vector_bytes // self.itemsize), self.tile_rows
        )
        words, table, piece, self.free = f.parameters
        self.given = given = Words(*(f.word(words, at) for at in range(len(Words._fields))))
        self.piece = piece % given.pieces
        scale = f.word(table, given.scale_slot, ir.POINTER).at("i8", given.scale_offset)
        self.scale = f.load(Type(self.element), scale)
        matrices = self._matrices(words.at("i64", len(given)), table, piece)
        self.query, self.key, self.value, *self.saved = matrices[: 6 if spec.backward else 3]
        self.results = matrices[-spec.results :]
        self.mask = matrices[-spec.results - 1]._replace(step=given.mask_key_stride)
        self.own_keys = self.scratch(KEY_BLOCK, given.width)
        self.own_values = self.scratch(KEY_BLOCK, given.value_width)
        self.queries_across = self.scratch(given.width, QUERY_BLOCK)
        self.outgoing = self.scratch(
            QUERY_BLOCK, f.intrinsic("smax", given.width, given.value_width)
        )

    def _matrices(self, words: Value, table: Value, piece: Value) -> list[Matrix]:
        f, spec = self.f, self.spec
        count = (6 if spec.backward else 3) + (spec.mask is not None) + spec.results
        shifts = batch_shifts(piece, words.at("i64", 3 * count), self.given.batch_rank, count)
        found = []
        for at, shift in enumerate(shifts):
            slot, offset, stride = (f.word(words, 3 * at + each) for each in range(3))
            start = f.word(table, slot, ir.POINTER).at("i8", offset + shift)
            found.append(Matrix(start, stride, self.itemsize))
        return found

    def scratch(self, rows: Any, columns: Any) -> Matrix:
        """An odd number of panels to a row spreads a column over all the sets of the cache."""
        panels = (self.f.coerce(columns, I64) + (self.panel - 1)) // self.panel | 1
        matrix = Matrix(self.free, panels * (self.panel * self.itemsize), self.itemsize)
        self.free = matrix.at(rows + self.panel + tiles.MOST_ROWS)
        return matrix

    def load(self, matrix: Matrix, row: Any, column: Any) -> Value:
        return self.f.load(self.vector, matrix.at(row, column))

    def exp(self, x: Value) -> Value:
        if self.spec.dtype is dtypes.float32:
            return vector_math.weight(x)
        return elements.apply("exp", self.spec.dtype, x)

    def start_queries(self, first: Value) -> None:
        self.first, self.count = first, self.f.least(QUERY_BLOCK, self.given.queries - first)
        source = self.query.from_(first)
        self.blocks.transpose(source, self.queries_across, self.count, self.given.width)

    def seen_by(self, query_end: Value) -> Value:
        """Return how many keys the queries before ``query_end`` can see between them."""
        given = self.given
        return self.f.select(
            given.causal.differs(0), self.f.least(query_end, given.keys), given.keys
        )

    @contextlib.contextmanager
    def key_blocks(self) -> Iterator[None]:
        """Blocks are copied, since rows that lie a power of two apart would crowd the cache."""
        end, given = self.seen_by(self.first + self.count), self.given
        with self.f.count_up(0, end, KEY_BLOCK) as first:
            self.first_key, self.key_count = first, self.f.least(KEY_BLOCK, end - first)
            self.blocks.copy(self.key.from_(first), self.own_keys, self.key_count, given.width)
            values = self.value.from_(first)
            self.blocks.copy(values, self.own_values, self.key_count, given.value_width)
            yield

    @contextlib.contextmanager
    def panels(self) -> Iterator[tuple[Value, Value]]:
        """Yield each panel that sees some of the block's keys, and how many, in whole tiles."""
        with self.f.count_up(0, self.count, self.panel) as column:
            seen = self.seen_by(self.first + column + self.panel) - self.first_key
            with self.f.when(seen > 0):
                whole = (seen + (self.tile_rows - 1)) // self.tile_rows * self.tile_rows
                yield column, self.f.least(whole, self.key_count)

    def multiply_keys(self, into: Matrix, column: Value, keys: Value) -> None:
        right = self.queries_across.from_(0, column)
        self.blocks.multiply(self.own_keys, right, into, keys, self.given.width)

    def score(self, products: Matrix, key: Value, column: Value) -> Value:
        """Return a panel's scaled and masked scores for one key of the block."""
        f, first, place = self.f, self.first + column, self.first_key + key
        score = self.load(products, key, 0) * self.scale
        # The lanes before this one hold queries that come before the key.
        hidden, shown = f.select(self.given.causal.differs(0), place - first, 0), Variable(score)
        with f.when(hidden > 0):
            shown.set(f.select(f.first_lanes(hidden, self.panel), -math.inf, score))
        score = shown.get()
        if self.spec.mask is None:
            return score
        rows: Any = 0
        if not self.spec.mask_is_by_key:
            rows = f.least(f.lane_numbers(self.panel) + first, self.given.queries - 1)
        pointer = self.mask.at(rows, place)
        mask = f.load(Type(elements.memory_type(self.spec.mask), pointer.type.lanes), pointer)
        if self.spec.mask is dtypes.bool_:
            return f.select(mask.differs(0), score, -math.inf)
        return score + mask

    def fill(self, matrix: Matrix, rows: Any, number: float) -> None:
        with self.f.count_up(0, rows) as row, self.f.count_up(0, self.count, self.panel) as column:
            self.f.store(self.f.constant(self.vector, number), matrix.at(row, column))

    def send(self, across: Matrix, width: Any, result: Matrix) -> None:
        """Write a [width, query] matrix to the block's rows of a result."""
        self.blocks.transpose(across, self.outgoing, width, self.count)
        self.blocks.copy(self.outgoing, result.from_(self.first), self.count, width)

    def emit(self) -> None:
        raise NotImplementedError


class _Forward(_Attention):
    def emit(self) -> None:
        f, width = self.f, self.given.value_width
        self.start_queries(self.piece * QUERY_BLOCK)
        self.sums, self.scores = self.scratch(width, QUERY_BLOCK), self.scratch(KEY_BLOCK, 1)
        self.statistics = self.scratch(2, QUERY_BLOCK)  # The largest score, and the total weight.
        self.fill(self.sums, width, 0)
        self.fill(self.statistics, 1, -math.inf)
        self.fill(self.statistics.from_(1), 1, 0)
        with self.key_blocks(), self.panels() as (column, keys):
            self.multiply_keys(self.scores, column, keys)
            self._weigh(column, keys)
            sums = self.sums.from_(0, column)
            self.blocks.multiply(self.own_values.T, self.scores, sums, width, keys, add=True)
        with f.count_up(0, self.count, self.panel) as column:
            top, total = (self.load(self.statistics, row, column) for row in range(2))
            share = f.select(total.equals(0), 0, 1 / total)
            self._rescale(column, share)
            f.store(_finite(top), self.statistics.at(0, column))
            f.store(share, self.statistics.at(1, column))
        self.send(self.sums, width, self.results[0])
        for statistics in self.results[1:]:
            self.send(self.statistics, 2, statistics)

    def _weigh(self, column: Value, keys: Value) -> None:
        """Turn a panel's products into weights. A NaN misses the maximum, but not the sum."""
        f = self.f
        before, total_before = (self.load(self.statistics, row, column) for row in range(2))
        top, total = Variable(before), Variable(f.constant(self.vector, 0))
        with f.count_up(0, keys) as key:
            score = self.score(self.scores, key, column)
            f.store(score, self.scores.at(key))
            top.set(f.select(score > top.get(), score, top.get()))
        base = _finite(top.get())
        with f.count_up(0, keys) as key:
            weight = self.exp(self.load(self.scores, key, 0) - base)
            f.store(weight, self.scores.at(key))
            total.set(total.get() + weight)
        shrink = self.exp(before - base)
        f.store(top.get(), self.statistics.at(0, column))
        f.store(total_before * shrink + total.get(), self.statistics.at(1, column))
        self._rescale(column, shrink)

    def _rescale(self, column: Value, factor: Value) -> None:
        with self.f.count_up(0, self.given.value_width) as row:
            self.f.store(self.load(self.sums, row, column) * factor, self.sums.at(row, column))


def _finite(top: Value) -> Value:
    return top.function.select(top.equals(-math.inf), 0, top)


class _Backward(_Attention):
    """A piece takes every so many blocks of queries, and has key and value gradients of its own."""

    def emit(self) -> None:
        f, given = self.f, self.given
        widths = given.width, given.value_width
        self.own_queries, self.own_grads = (self.scratch(QUERY_BLOCK, each) for each in widths)
        self.by_query, self.grads_across = (self.scratch(each, QUERY_BLOCK) for each in widths)
        self.weights, self.by_score = (self.scratch(KEY_BLOCK, QUERY_BLOCK) for _ in range(2))
        self.statistics = self.scratch(3, QUERY_BLOCK)  # The third is the weights' mean gradient.
        for result, width in zip(self.results[1:], widths):
            self._clear(result, width)
        step = given.pieces * QUERY_BLOCK
        with f.count_up(self.piece * QUERY_BLOCK, given.queries, step) as first:
            self._load_queries(first)
            with self.key_blocks():
                with self.panels() as (column, keys):
                    self._undo_panel(column, keys)
                self._add_to_keys(self.by_score, self.own_queries, given.width, self.results[1])
                self._add_to_keys(self.weights, self.own_grads, given.value_width, self.results[2])
            self.send(self.by_query, given.width, self.results[0])

    def _clear(self, result: Matrix, width: Value) -> None:
        with self.f.count_up(0, width, self.panel) as column:
            self.f.store(self.f.constant(self.vector, 0), self.outgoing.at(0, column))
        self.blocks.copy(self.outgoing._replace(stride=0), result, self.given.keys, width)

    def _load_queries(self, first: Value) -> None:
        f, given, blocks = self.f, self.given, self.blocks
        self.start_queries(first)
        attended, statistics, grad = (each.from_(first) for each in self.saved)
        blocks.copy(self.query.from_(first), self.own_queries, self.count, given.width)
        blocks.copy(grad, self.own_grads, self.count, given.value_width)
        blocks.transpose(grad, self.grads_across, self.count, given.value_width)
        blocks.transpose(statistics, self.statistics, self.count, 2)
        attended_across = self.scratch(given.value_width, QUERY_BLOCK)
        blocks.transpose(attended, attended_across, self.count, given.value_width)
        with f.count_up(0, self.count, self.panel) as column:
            mean = Variable(f.constant(self.vector, 0))
            with f.count_up(0, given.value_width) as row:
                by, at = (self.load(x, row, column) for x in (attended_across, self.grads_across))
                mean.set(tiles.multiply_add(by, at, mean.get()))
            f.store(mean.get(), self.statistics.at(2, column))
        self.fill(self.by_query, given.width, 0)

    def _undo_panel(self, column: Value, keys: Value) -> None:
        f, given = self.f, self.given
        weights, by_score = self.weights.from_(0, column), self.by_score.from_(0, column)
        self.multiply_keys(weights, column, keys)
        grads = self.grads_across.from_(0, column)
        self.blocks.multiply(self.own_values, grads, by_score, keys, given.value_width)
        top, share, mean = (self.load(self.statistics, row, column) for row in range(3))
        with f.count_up(0, keys) as key:
            weight = self.exp(self.score(weights, key, column) - top) * share
            f.store(weight, weights.at(key))
            f.store(weight * (self.load(by_score, key, 0) - mean) * self.scale, by_score.at(key))
        by_query = self.by_query.from_(0, column)
        self.blocks.multiply(self.own_keys.T, by_score, by_query, given.width, keys, add=True)

    def _add_to_keys(self, left: Matrix, right: Matrix, width: Value, result: Matrix) -> None:
        """Add a [key, query] matrix times a [query, width] one to the block's rows of a result."""
        f = self.f
        with f.count_up(0, self.key_count, self.tile_rows) as key:
            # Earlier panels could not see this tile's keys, and have left nothing for them.
            skipped = f.intrinsic("smax", self.first_key + key - self.first, 0) & -self.panel
            skipped = f.select(self.given.causal.differs(0), skipped, 0)
            rows, depth = f.least(self.tile_rows, self.key_count - key), self.count - skipped
            with f.count_up(0, width, self.panel) as column:
                operands = left.from_(key, skipped), right.from_(skipped, column)
                self.blocks.multiply(*operands, self.outgoing.from_(key, column), rows, depth)
        self.blocks.copy(self.outgoing, result.from_(self.first_key), self.key_count, width, True)
