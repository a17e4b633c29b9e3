"""How the gate decides."""

from liftgate.params.section import Section


class GateParams(Section):
    pass
