"""The kinds of feature. Each is one file: its settings, how it is read, and its tables and columns."""

from typing import Annotated

from pydantic import Field

from bayesd.model.features.boolean import Boolean
from bayesd.model.features.category import Category
from bayesd.model.features.counts import TermCounts
from bayesd.model.features.number import Number
from bayesd.model.features.text import Text
from bayesd.model.features.time import Time

AnyFeature = Annotated[Text | Number | Category | Boolean | TermCounts | Time, Field(discriminator="kind")]
