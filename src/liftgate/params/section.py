"""The base of every part of params.yaml."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen and strict. A field's docstring is its comment in params.yaml and its entry in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
