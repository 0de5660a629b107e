"""SOAP (Vyas et al. 2024): Adam, run in the eigenbasis of each weight matrix's gradients.

Spectra must be matched to a thousandth of their range, and on such ill-conditioned losses it needs a small fraction
of Adam's steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

_MOMENTUM, _MEMORY = 0.95, 0.98
_REFRESH = 12  # steps between eigendecompositions


class _State(NamedTuple):
    """For one parameter, seen as a matrix."""

    mean: jax.Array
    square: jax.Array
    covariances: tuple[jax.Array, jax.Array]
    bases: tuple[jax.Array, jax.Array]


def _initial(parameter: jax.Array) -> _State:
    zero = jnp.zeros_like(jnp.atleast_2d(parameter))
    left, right = (jnp.eye(size) for size in zero.shape)
    return _State(zero, zero, (0 * left, 0 * right), (left, right))


def _advance(gradient: jax.Array, state: _State, count: jax.Array) -> tuple[jax.Array, _State]:
    g = jnp.atleast_2d(gradient)
    covariances = optax.incremental_update((g @ g.T, g.T @ g), state.covariances, 1 - _MEMORY)
    left, right = jax.lax.cond(
        count % _REFRESH == 1, lambda: jax.tree.map(_eigenbasis, covariances), lambda: state.bases
    )
    mean = optax.incremental_update(g, state.mean, 1 - _MOMENTUM)
    square = optax.incremental_update((left.T @ g @ right) ** 2, state.square, 1 - _MEMORY)
    step = (left.T @ mean @ right) / (1 - _MOMENTUM**count) / (jnp.sqrt(square / (1 - _MEMORY**count)) + 1e-12)
    step = left @ jnp.clip(step, -1, 1) @ right.T  # a new basis can leave `square` too small for a few steps
    return step.reshape(gradient.shape), _State(mean, square, covariances, (left, right))


def _eigenbasis(covariance: jax.Array) -> jax.Array:
    return jnp.linalg.eigh(covariance / (jnp.trace(covariance) + 1e-30) + 1e-9 * jnp.eye(len(covariance)))[1]


def soap(learning_rate: optax.Schedule) -> optax.GradientTransformation:
    def init(parameters: Any) -> Any:
        return jnp.zeros((), int), [_initial(each) for each in jax.tree.leaves(parameters)]

    def update(gradients: Any, state: Any, parameters: Any = None) -> Any:
        (leaves, tree), count = jax.tree.flatten(gradients), state[0] + 1
        steps, states = zip(*(_advance(*each, count) for each in zip(leaves, state[1], strict=True)), strict=True)
        return jax.tree.unflatten(tree, steps), (count, list(states))

    direction = optax.GradientTransformation(init, update)
    return optax.chain(optax.clip_by_global_norm(10), direction, optax.scale_by_learning_rate(learning_rate))
