"""The options of the products, which are the same in the library, on the command line and in the daemon."""

from collections.abc import Sized
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from streamd.errors import unknown, validated

_Positive = Annotated[float, Field(gt=0)]
_Weight = Annotated[float, Field(ge=0)]
TELEMETRY_SETTINGS = ("max_error", "chi2", "bits", "lossless", "features_only")


class Options(BaseModel):
    """docs/field.md explains the first five and docs/telemetry.md the rest."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Literal["fit", "network", "table", "svm"] = "fit"
    instrument_profile: bool = False
    stray_light: bool = False
    weights: tuple[_Weight, _Weight, _Weight, _Weight] = (1, 1, 1, 1)
    mu: Annotated[float, Field(gt=0, le=1)] = 1

    max_error: _Positive | None = None
    chi2: _Positive | None = None
    bits: _Positive | None = None
    lossless: bool = False
    features_only: bool = False

    @field_validator("weights", mode="before")
    @classmethod
    def _four(cls, weights: Any) -> Any:
        if isinstance(weights, Sized) and len(weights) != 4:
            raise ValueError("give four weights, for I, Q, U and V")
        return weights

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(given := [name for name in TELEMETRY_SETTINGS if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other; give one")
        if not any(self.weights):
            raise ValueError("weights are all zero; give one or more above zero")
        if self.method != "fit" and (self.instrument_profile or self.stray_light or self.weights != (1, 1, 1, 1)):
            raise ValueError(f"instrument_profile, stray_light and weights need method 'fit', not {self.method!r}")
        return self


_DEFAULTS = Options()


def parse_options(given: dict[str, Any]) -> Options:
    if not given:
        return _DEFAULTS
    if strangers := given.keys() - Options.model_fields:
        raise unknown("option", min(strangers), Options.model_fields)
    return validated(Options, given)
