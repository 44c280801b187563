"""The kinds of feature. Each is one file: its settings, how it is read, what is kept and how it is scored."""

from typing import Annotated

from pydantic import Field

from bayesd.model.features.boolean import Boolean
from bayesd.model.features.category import Category
from bayesd.model.features.counts import TermCounts
from bayesd.model.features.number import Number
from bayesd.model.features.text import Text

AnyFeature = Annotated[Text | Number | Category | Boolean | TermCounts, Field(discriminator="kind")]
