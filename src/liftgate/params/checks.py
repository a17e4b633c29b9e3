"""How the checks are set."""

from liftgate.params.section import Section


class ChecksParams(Section):
    pass
