"""The kinds of feature. Each is one file: its settings, how it is read, and what it asks of the statistics."""

from typing import Annotated

from pydantic import Field

from bayesd.features.boolean import Boolean
from bayesd.features.category import Category
from bayesd.features.counts import TermCounts
from bayesd.features.number import Number
from bayesd.features.text import Text
from bayesd.features.time import Time

AnyFeature = Annotated[Text | Number | Category | Boolean | TermCounts | Time, Field(discriminator="kind")]
