"""Money and budget."""

from liftgate.params.section import Section


class TargetingParams(Section):
    pass
