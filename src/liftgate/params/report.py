"""What the report shows."""

from liftgate.params.section import Section


class ReportParams(Section):
    by: tuple[str, ...] = ()
    """Columns, known before the treatment, by whose values or ranges the effects are also shown."""
