"""Fit the constants of programs by the Levenberg-Marquardt method."""

from typing import NamedTuple

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx._jit.intrinsics import keep_alive, pointer_to, stack_cell
from deap_gepx._jit.policy import Bare, Pointer, allocating, helper, inline, kernel, summing
from deap_gepx.engine.fitting.cholesky import solve_normal
from deap_gepx.engine.fitting.jacobian import (
    N_RESERVED,
    SEED,
    Plan,
    derivative_kernels,
    plan_backward,
    plan_forward,
    run_plan,
)
from deap_gepx.engine.tiles import Environment, aligned
from deap_gepx.ir.batch import Batch, BatchArrays
from deap_gepx.primitives.table import EPHEMERAL, INPUT
from deap_gepx.primitives.user.callbacks import guarded

_TILE = 128
MAX_PARAMETERS = 500


class Problem(NamedTuple):
    """A least-squares problem in float64. No row may have a weight of 0."""

    columns: np.ndarray  # (columns, rows)
    targets: np.ndarray  # (targets, rows)
    root_weights: np.ndarray  # the square roots of the rows' weights


@summing
def _add_products(a: Pointer, b: Pointer, c: Pointer, count: int) -> tuple[float, float]:
    first = second = 0.0
    for i in range(count):
        first += a[i] * b[i]
        second += a[i] * c[i]
    return first, second


@helper
def _accumulate_products(
    registers: Pointer, columns: np.ndarray, count: int, products: np.ndarray
) -> None:
    """Add the products of each pair of columns, of which the last is the residual."""
    for j in range(len(columns)):
        if columns[j] < 0:
            continue
        a = pointer_to(registers, columns[j])
        # A derivative can be undefined where the value is not, as that of a root is at 0.
        if j < len(columns) - 1 and not _add_products(a, a, a, count)[0] < np.inf:
            for i in range(count):
                a[i] = a[i] if abs(a[i]) < 1e150 else 0.0
        for k in range(0, j + 1, 2):
            b, c = columns[k], columns[min(k + 1, j)]
            first, second = _add_products(
                a, pointer_to(registers, max(b, 0)), pointer_to(registers, max(c, 0)), count
            )
            products[j, k] += first if b >= 0 else 0.0
            products[j, k + 1] += second if c >= 0 else 0.0


@allocating
def _parameters(
    nodes: np.ndarray, symbols: np.ndarray, n_weights: int
) -> tuple[np.ndarray, int, int]:
    """Number the constants that come from the genome, linear weights first.

    Leaves with one origin are one parameter. Also return how many are weights, and the total.
    """
    parameter_of, origins = np.full(len(nodes), -1), np.empty(MAX_PARAMETERS, np.int64)
    count = n_linear = 0
    for linear in (True, False):
        for node in range(len(nodes)):
            symbol, origin = symbols[nodes[node, 0]], nodes[node, 1]
            for k in range(symbol.arity):
                if parameter_of[nodes[node, 1 + k]] != -1:
                    parameter_of[node] = -2
            if symbol.role == EPHEMERAL and origin >= 0 and (origin < n_weights) == linear:
                known = 0
                while known < count and origins[known] != origin:
                    known += 1
                if known < MAX_PARAMETERS:
                    parameter_of[node], origins[known], count = known, origin, max(count, known + 1)
        n_linear = count if linear else n_linear
    return parameter_of, n_linear, count


@helper
def _rescale(
    plan: Plan, parameter_of: np.ndarray, n_linear: int, measured: np.ndarray, fitted: np.ndarray,
    change: np.ndarray, scales: np.ndarray,
) -> None:  # fmt: skip
    """Correct the steps of a term's constants, whose derivatives were taken under an old weight."""
    nodes, symbols = plan.nodes, plan.symbols
    scales[:] = 1.0
    for node in range(len(nodes) - 1, -1, -1):
        arity, first = symbols[nodes[node, 0]].arity, nodes[node, 1]
        if arity == 2 and 0 <= parameter_of[first] < n_linear and fitted[first]:
            scales[node] = measured[first] / fitted[first]
        for k in range(arity):
            scales[nodes[node, 1 + k]] = scales[node]
        if parameter_of[node] >= n_linear:
            change[parameter_of[node]] *= scales[node]


@helper
def _move(
    target: np.ndarray, source: np.ndarray, parameter_of: np.ndarray, change: np.ndarray, count: int
) -> None:
    for node in range(len(source)):
        parameter = parameter_of[node]
        moved = source[node] + change[parameter] if 0 <= parameter < count else np.nan
        target[node] = moved if abs(moved) < np.inf else source[node]


@inline
def _load_inputs(
    plan: Plan, environment: Environment, start: int, count: int, registers: Pointer
) -> None:
    columns, column_of = environment.columns, environment.column_of
    for node in range(len(plan.nodes)):
        symbol, home = plan.symbols[plan.nodes[node, 0]], plan.home[node]
        if symbol.role == INPUT and home == (N_RESERVED + node) * plan.stride:
            source = pointer_to(columns, column_of[symbol.column] * columns.shape[1] + start)
            _copy(source, pointer_to(registers, home), count)


@helper
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@kernel
def _fit(
    batch: BatchArrays, bare_environment: Bare, problem: Bare, n_weights: int, iterations: int,
    tolerance: float, errors: np.ndarray, stop: np.ndarray,
) -> None:  # fmt: skip
    nodes, values, starts, outputs, symbols = batch
    environment, (data, targets, root_weights) = Environment(*bare_environment), problem
    addresses, n_rows = environment.addresses, data.shape[1]
    tile = n_rows if environment.in_python else min(n_rows, _TILE)
    stride, stream = (tile + 15) // 8 * 8, stack_cell(np.uint64(environment.seed))
    memory = aligned(0, data.dtype)
    for program in range(len(outputs)):
        span = slice(starts[program], starts[program + 1])
        own, best = nodes[span], values[span]
        parameter_of, n_linear, n = _parameters(own, symbols, n_weights)
        plan, n_forward = plan_forward(own, symbols, addresses, stride)
        home, columns = plan.home, np.empty(n + 1, np.int64)
        matrices = np.zeros((3, n + 1, n + 2))
        accepted, products, factor = matrices[0], matrices[1], matrices[2]
        trial, base, change = best.copy(), best.copy(), np.zeros(n + 1)
        error, damping = np.inf, 1e-4

        for iteration in range(iterations + 1 if n else 1):
            products[:] = 0.0
            for output in range(outputs.shape[1]):
                root = outputs[program, output]
                used, end = n_forward, (N_RESERVED + len(own)) * stride
                columns[:] = -1
                if iteration < iterations or n_linear:  # or else the error is enough
                    used, end = plan_backward(plan, used, addresses, root, parameter_of, columns)
                columns[n] = end
                if len(memory) < end + stride:
                    memory = aligned(max(end + stride, 2 * len(memory)), data.dtype)
                registers = pointer_to(memory, 0)
                for start in range(0, n_rows, tile):
                    if stop[0]:
                        return
                    count, weight = min(tile, n_rows - start), pointer_to(root_weights, start)
                    _load_inputs(plan, environment, start, count, registers)
                    _copy(weight, pointer_to(registers, SEED * stride), count)
                    run_plan(plan, used, trial, start == 0, count, registers, stream)
                    result, residual = pointer_to(registers, home[root]), pointer_to(registers, end)
                    target = pointer_to(targets, output * n_rows + start)
                    for i in range(count):
                        residual[i] = weight[i] * (target[i] - result[i])
                    _accumulate_products(registers, columns, count, products)

            # A trial is judged with its best linear weights, which keeps it out of narrow valleys.
            explained = solve_normal(products, n, n_linear, n, 0.0, factor, change)
            reached = max(products[n, n] - explained, products[n, n] * 1e-12)
            if reached < error * (1 - 1e-13):  # a gain beyond the rounding of the sum
                converged = reached > error * (1 - tolerance)
                error, damping = reached, damping * (0.1 if iteration else 1)
                _move(best, trial, parameter_of, change, n_linear)
                accepted, products, base, trial = products, accepted, trial, base
                if converged or error == 0:
                    break
            elif iteration == 0 or damping > 1e6:
                break
            else:
                damping = max(damping * 20, 1e-3)
            promised = solve_normal(accepted, n, n, n_linear, damping, factor, change)
            if not accepted[n, n] - promised < error * (1 - tolerance * 1e-2):
                break
            _rescale(plan, parameter_of, n_linear, base, best, change, trial)
            _move(trial, base, parameter_of, change, n)
        errors[program] = error
    keep_alive(memory)


@kernel
def _derivatives(batch: BatchArrays, bare_environment: Bare) -> np.ndarray:
    nodes, values, starts, outputs, symbols = batch
    environment, own, root = Environment(*bare_environment), nodes[: starts[1]], outputs[0, 0]
    addresses, n_rows = environment.addresses, environment.columns.shape[1]
    tile = n_rows if environment.in_python else min(n_rows, _TILE)
    stride, stream = (tile + 15) // 8 * 8, stack_cell(np.uint64(environment.seed))
    parameter_of, _, n = _parameters(own, symbols, 0)
    plan, used = plan_forward(own, symbols, addresses, stride)
    columns, found = np.empty(n + 1, np.int64), np.zeros((n, n_rows))
    columns[:] = -1
    used, end = plan_backward(plan, used, addresses, root, parameter_of, columns)
    memory = aligned(end + stride, environment.columns.dtype)
    registers = pointer_to(memory, 0)
    for start in range(0, n_rows, tile):
        count = min(tile, n_rows - start)
        _load_inputs(plan, environment, start, count, registers)
        for i in range(count):
            registers[SEED * stride + i] = 1.0
        run_plan(plan, used, values, start == 0, count, registers, stream)
        for k in range(n):
            for i in range(count if columns[k] >= 0 else 0):
                slope = registers[columns[k] + i]
                found[k, start + i] = slope if abs(slope) < np.inf else 0.0
    keep_alive(memory)
    return found


def derivatives(program: Batch, columns: np.ndarray, column_of: np.ndarray) -> np.ndarray:
    """Return one program's derivatives by its free constants, as (constants, rows)."""
    kernels = program.table.row_kernels(FLOAT64, "tuning")
    addresses = derivative_kernels(program.table, kernels)
    environment = Environment(addresses, kernels.in_python, columns, column_of, 0)
    return guarded(_derivatives, program.arrays, tuple(environment))


def fit_constants(
    batch: Batch,
    problem: Problem,
    column_of: np.ndarray,
    n_weights: int,
    iterations: int,
    tolerance: float = 1e-9,
    n_threads: int = 1,
) -> np.ndarray:
    """Improve ``batch.values`` in place, and return each program's weighted sum of squares.

    Constants from the first `n_weights` rows of a genome are known to be linear.
    A program is left once a step gains less than `tolerance` of its error.
    """
    table, nodes, values, starts, outputs = batch
    kernels = table.row_kernels(FLOAT64, "tuning")
    if values.dtype == object:
        raise ValueError("constants can be tuned only in a primitive set of numbers")
    addresses, errors = derivative_kernels(table, kernels), np.empty(len(outputs))
    environment = tuple(Environment(addresses, kernels.in_python, problem.columns, column_of, 0))

    def task(first: int, last: int, stop: np.ndarray) -> None:
        part = nodes, values, starts[first : last + 1], outputs[first:last], table.symbols
        data, own = tuple(problem), errors[first:last]
        guarded(_fit, part, environment, data, n_weights, iterations, tolerance, own, stop)

    work = 4 * iterations * batch.n_nodes * problem.columns.shape[1]
    kernels.in_parallel(task, len(outputs), work, n_threads)
    return errors
