import dataclasses
import json
from typing import get_args, get_origin, get_type_hints

import pytest
from pydantic import BaseModel

from liftgate import migrations, storage
from liftgate.causal.model import Trained
from liftgate.errors import InputError
from liftgate.gate.evidence import LastRun
from liftgate.gate.spending import AlphaSpending
from liftgate.params.project import Params
from liftgate.pipeline.candidate import Receipt
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.pyfunc_load import ServingSettings
from liftgate.report.summary import Summary
from liftgate.storage.names import NAMES, stored_names

ROOTS = (Trained, Params, ServingSettings, Ledger, AlphaSpending, LastRun, Receipt, Summary)


def stored_classes(annotations=ROOTS, found=None):
    """Each class that these hold, however deep, with its fields."""
    found = {} if found is None else found
    for kind in annotations:
        if get_origin(kind):
            stored_classes(get_args(kind), found)
        elif isinstance(kind, type) and kind not in found:
            if issubclass(kind, BaseModel):
                found[kind] = {
                    name: field.annotation for name, field in kind.model_fields.items() if not field.exclude
                }
            elif dataclasses.is_dataclass(kind):
                hints = get_type_hints(kind)
                found[kind] = {field.name: hints[field.name] for field in dataclasses.fields(kind)}
            stored_classes(found.get(kind, {}).values(), found)
    return found


def test_every_stored_class_has_exactly_its_listed_names():
    classes = stored_classes()
    assert len({kind.__name__ for kind in classes}) == len(classes)
    assert {name: set(stored_names(name)) for name in NAMES} == {
        kind.__name__: set(fields) for kind, fields in classes.items()
    }
    written_by_others = [kind for kind in classes if issubclass(kind, BaseModel) or hasattr(kind, "to_dict")]
    assert not [kind for kind in written_by_others if ":" in NAMES[kind.__name__]]


def test_a_renamed_attribute_keeps_its_stored_name_and_a_new_one_takes_its_default(tmp_path, monkeypatch):
    storage.save(dataclasses.make_dataclass("Slope", [("pull", float)])(2.0), tmp_path / "old")
    monkeypatch.setitem(NAMES, "Slope", "pull:gradient steps")
    renamed = dataclasses.make_dataclass("Slope", [("gradient", float), ("steps", int, 3)])
    assert storage.load(renamed, tmp_path / "old") == renamed(2.0, 3)
    storage.save(renamed(2.0, 4), tmp_path / "new")
    assert json.loads((tmp_path / "new/model.json").read_text())["content"] == {"pull": 2.0, "steps": 4}


def test_each_entry_of_a_ledger_takes_the_steps_after_its_own_format(monkeypatch):
    steps = [lambda entry, word=word: entry["reasons"].append(word) for word in ("second", "third")]
    monkeypatch.setitem(migrations.STEPS, "entry", steps)
    entry = Entry(action="blocked", version=None, champion=None, reasons=()).model_dump(mode="json")

    def read(*formats):
        stored = {"format": 1, "name": "a", "entries": [entry | {"format": number} for number in formats]}
        return Ledger.read(json.dumps(stored).encode(), "The ledger").entries

    assert [entry.reasons for entry in read(1, 2, 3)] == [("second", "third"), ("third",), ()]
    with pytest.raises(InputError, match="has format 4"):
        read(1, 4)
