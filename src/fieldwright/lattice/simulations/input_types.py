"""Kinds of values that several inputs share."""

from typing import Annotated, Any

from pydantic import Field

import fieldwright as fw

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=0, le=10**9)]
PositiveCount = Annotated[int, Field(ge=1, le=10**9)]
Tolerance = Annotated[float, Field(gt=0, lt=1)]


def checked(check: Any, *arguments: Any) -> Any:
    """Call a check, and turn its error into a ValueError, to which pydantic adds the place."""
    try:
        return check(*arguments)
    except fw.FieldwrightError as error:
        raise ValueError(error) from None
