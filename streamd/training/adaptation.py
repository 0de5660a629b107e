"""Adapts a trained extractor to an instrument's real spectra.

The encoder stays as it is, so the features keep their meaning and all that was trained on them stays valid. The decoder
gains a correction: a kernel ridge regression from the features to what it misses in those spectra.
"""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeCV

from streamd.features.graphs import GraphExtractor
from streamd.part import Part
from streamd.training.examples import Examples
from streamd.training.kernels import gaussian_kernel, standardiser
from streamd.training.linear import principal_axes
from streamd.training.onnx_export import Array, applied, export
from streamd.training.scaling import divided

_MOST_ROWS, _MOST_CENTRES, _MOST_COMPONENTS = 20_000, 384, 64
_GAMMA = 0.25  # over the number of features
_WILD = 10  # times the median misfit: a cosmic ray or a flare, which must not teach


def adapt(extractor: Part, examples: Examples) -> Part:
    layout, runner, rng = examples.layout, GraphExtractor(extractor), np.random.default_rng(0)
    rows = rng.permutation(len(examples.data))[:_MOST_ROWS]
    data, features = examples.data[rows], runner.encode(examples.data[rows])
    scale = features[:, :1, None] if layout.scale_free else None
    noise = divided(examples.noise[rows], scale)
    unit = np.median(noise, axis=0)
    missed = (divided(data - runner.decode(features), scale) / unit * layout.used).reshape(len(rows), -1)
    misfit = (missed**2).mean(axis=1)
    weights = 1 / np.maximum(misfit, np.median(misfit)) * (misfit <= _WILD * np.median(misfit))

    mean, gain = standardiser(features[:, layout.scale_free :])
    centres = (features[:_MOST_CENTRES, layout.scale_free :] - mean) * gain

    def terms(features: Array) -> Array:
        return gaussian_kernel((features[:, int(layout.scale_free) :] - mean) * gain, centres, _GAMMA / len(mean))

    usual = np.average(missed, axis=0, weights=weights)
    axes = principal_axes((missed - usual) * np.sqrt(weights)[:, None], _MOST_COMPONENTS)
    ridge = RidgeCV(np.logspace(-4, 4, 17), alpha_per_target=True).fit(
        terms(features), (missed - usual) @ axes, weights
    )
    to_unit = np.repeat(unit[:, 0], layout.samples)

    def decode(features: Array) -> Array:
        flat = (terms(features) @ ridge.coef_.T + ridge.intercept_) @ (axes.T * to_unit) + usual * to_unit
        flat = flat * features[:, :1] if layout.scale_free else flat
        correction = features.__array_namespace__().reshape(flat, (-1, layout.channels, layout.samples))
        return applied(extractor.graphs["decoder"], features) + correction

    return replace(extractor, graphs={**extractor.graphs, "decoder": export(decode, features[:64])})
