"""Exact derivatives of a program with respect to its constants, in reverse mode.

The chain rule becomes more steps for the tile interpreter. Each node keeps its value in a register,
and a node that depends on a parameter also gets one for the output's derivative with respect to it.
"""

from typing import Any

import numpy as np

from deap_gepx._checks import (
    FLOAT64,
)
from deap_gepx._jit.intrinsics import call_address, pointer_to
from deap_gepx._jit.policy import Pointer, helper, inline
from deap_gepx.engine.schedule import FILL
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.record import primitive
from deap_gepx.primitives.table import INPUT, Kernels, SymbolTable, per_table
from deap_gepx.primitives.tile_kernels import builtin_kernel, chain_rule_kernel
from deap_gepx.primitives.user.function import UserFunction

# In place of a chain rule kernel's address: the derivative is 1, or is to be estimated.
_ONE, _NUMERICAL = -2, -3
_STEP = 6e-6  # the cube root of the rounding error, which suits central differences
# Registers before the nodes' own.
SEED, _SHIFTED, _ABOVE, N_RESERVED = range(4)


@per_table
def _chain_rule(table: SymbolTable, code: int, operand: int) -> UserFunction:
    derivative: Any = table.records[code].derivative
    arity = table.arities[code]
    try:
        is_tuple = arity > 1 or isinstance(derivative(0.5), tuple)
    except (ArithmeticError, ValueError):
        is_tuple = False

    def chain_rule(*args: float) -> float:
        return args[-1] * derivative(*args[:-1])[operand]

    def unary_chain_rule(a: float, outer: float) -> float:
        return outer * derivative(a)

    rule: Any = chain_rule if is_tuple else unary_chain_rule
    rule.calls_users_code = True
    return UserFunction(primitive(columns=False)(rule), arity + 1)


def derivative_kernels(table: SymbolTable, kernels: Kernels) -> np.ndarray:
    """Return for each symbol its kernel, then its chain rule kernel for each operand.

    A last row holds the kernel that adds.
    """
    if not table.user_functions and derivative_kernels in table.derived:
        return table.derived[derivative_kernels]
    addresses = np.zeros((len(table.entries) + 1, 1 + table.max_arity), np.int64)
    addresses[:, 0] = *kernels.addresses, builtin_kernel(BUILTINS["add"], FLOAT64)
    for code, record in table.records.items():
        for operand in range(table.arities[code]):
            if record.derivative is None:
                address = _NUMERICAL
            elif record.builtin == "add" or (record.builtin, operand) == ("sub", 0):
                address = _ONE
            elif record.builtin is not None:
                address = chain_rule_kernel(record, operand, FLOAT64)
            else:
                (user := _chain_rule(table, code, operand)).refresh()
                address = user.kernel(FLOAT64).address
            addresses[code, 1 + operand] = address
    table.derived[derivative_kernels] = addresses
    return addresses


@helper
def plan_forward(
    nodes: np.ndarray, symbols: np.ndarray, addresses: np.ndarray, stride: int,
    home: np.ndarray, steps: np.ndarray, calls: np.ndarray,
) -> int:  # fmt: skip
    """Write a step for each node but the inputs. A step is a row of offsets, with a call.

    An input's register is shared by all its leaves. Return the number of steps.
    """
    n_steps = 0
    for node in range(len(nodes)):
        code, home[node] = nodes[node, 0], (N_RESERVED + node) * stride
        if symbols[code].role == INPUT:
            for earlier in range(node):
                if nodes[earlier, 0] == code:
                    home[node] = home[earlier]
                    break
            continue
        steps[n_steps, 0], steps[n_steps, 1] = home[node], node
        calls[n_steps, 0] = addresses[code, 0] if symbols[code].arity else FILL
        calls[n_steps, 1] = -1
        for k in range(symbols[code].arity):
            steps[n_steps, 1 + k] = home[nodes[node, 1 + k]]
        n_steps += 1
    return n_steps


@inline
def _accumulate(
    totals: np.ndarray, index: int, term: int, add: int, end: int, stride: int,
    steps: np.ndarray, calls: np.ndarray, n_steps: int,
) -> tuple[int, int]:  # fmt: skip
    if totals[index] < 0:
        totals[index] = term
        return n_steps, end
    steps[n_steps, 0], steps[n_steps, 1], steps[n_steps, 2] = end, totals[index], term
    calls[n_steps, 0], calls[n_steps, 1], totals[index] = add, -1, end
    return n_steps + 1, end + stride


@helper
def plan_backward(
    nodes: np.ndarray, root: int, parameter_of: np.ndarray, symbols: np.ndarray,
    addresses: np.ndarray, stride: int, home: np.ndarray, adjoint: np.ndarray,
    columns: np.ndarray, steps: np.ndarray, calls: np.ndarray, n_steps: int,
) -> tuple[int, int]:  # fmt: skip
    """Append the steps that multiply the `SEED` register by the derivatives of `root`.

    `parameter_of` is a leaf's parameter, -1 for a node that depends on none, or else -2. `columns`
    receives each parameter's register, or -1. Return the number of steps and of items in use.
    """
    add, end = addresses[len(symbols), 0], (N_RESERVED + len(nodes)) * stride
    for node in range(len(nodes)):
        adjoint[node] = SEED * stride if node == root else -1
    for parameter in range(len(columns)):
        columns[parameter] = -1
    for node in range(root, -1, -1):
        code, outer = nodes[node, 0], adjoint[node]
        if outer < 0:
            continue
        if parameter_of[node] >= 0:
            n_steps, end = _accumulate(
                columns, parameter_of[node], outer, add, end, stride, steps, calls, n_steps
            )
        arity = symbols[code].arity
        for k in range(arity):
            operand, call, term = nodes[node, 1 + k], addresses[code, 1 + k], outer
            if parameter_of[operand] == -1:
                continue
            if call != _ONE:
                steps[n_steps, 0], steps[n_steps, 1 + arity] = end, outer
                for j in range(arity):
                    steps[n_steps, 1 + j] = home[nodes[node, 1 + j]]
                estimated = call == _NUMERICAL
                calls[n_steps, 0] = addresses[code, 0] if estimated else call
                calls[n_steps, 1], calls[n_steps, 2] = k if estimated else -1, arity
                term, n_steps, end = end, n_steps + 1, end + stride
            n_steps, end = _accumulate(
                adjoint, operand, term, add, end, stride, steps, calls, n_steps
            )
    return n_steps, end


@helper
def _estimate(
    address: int, step: Pointer, operand: int, arity: int, count: int, stride: int,
    registers: Pointer, stream: Pointer,
) -> None:  # fmt: skip
    """Do a chain rule step by central differences."""
    target, source = step[0], step[1 + operand]
    out, x = pointer_to(registers, target), pointer_to(registers, source)
    shifted, above = (
        pointer_to(registers, _SHIFTED * stride),
        pointer_to(registers, _ABOVE * stride),
    )
    step[1 + operand] = _SHIFTED * stride
    for sign in (1.0, -1.0):
        for i in range(count):
            shifted[i] = x[i] + sign * _STEP * (abs(x[i]) + 1e-3)
        step[0] = _ABOVE * stride if sign > 0 else target
        call_address(address, (count, registers, step, stream))
    step[1 + operand] = source
    outer = pointer_to(registers, step[1 + arity])
    for i in range(count):
        out[i] = outer[i] * (above[i] - out[i]) / (2 * _STEP * (abs(x[i]) + 1e-3))


@helper
def run_plan(
    steps: np.ndarray, calls: np.ndarray, n_steps: int, values: np.ndarray, refill: bool,
    count: int, stride: int, registers: Pointer, stream: Pointer,
) -> None:  # fmt: skip
    """Run steps. Constants keep their registers, so only `refill` writes them."""
    for index in range(n_steps):
        step, call = pointer_to(steps, index * steps.shape[1]), calls[index, 0]
        if call == FILL:
            target, value = pointer_to(registers, step[0]), values[step[1]]
            for i in range(count if refill else 0):
                target[i] = value
        elif calls[index, 1] < 0:
            call_address(call, (count, registers, step, stream))
        else:
            _estimate(
                call, step, calls[index, 1], calls[index, 2], count, stride, registers, stream
            )
