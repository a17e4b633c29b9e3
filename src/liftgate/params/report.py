"""What the report shows."""

from liftgate.params.section import Section


class ReportParams(Section):
    pass
