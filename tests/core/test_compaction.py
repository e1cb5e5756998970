import numpy as np
import pytest

import fieldwright as fw


@pytest.mark.parametrize("events", [1, 7, 16, 33, 4100])
def test_compaction_keeps_what_passes_in_order(backend, events):
    values, rng = fw.Field(fw.Lattice([events], ranks=1), fw.INTEGER), np.random.default_rng(events)
    compaction = fw.Compaction(values)
    for share in (0, 0.02, 0.5, 1):
        given = np.where(rng.random(events) < share, rng.integers(0, 99, events), -3)
        values.assign(given)
        wanted = given[given >= 0].tolist()
        assert compaction() == len(wanted)
        assert compaction.kept.to_numpy().tolist() == wanted + [-1] * (events - len(wanted))


def test_compaction_takes_only_a_list_of_integers():
    for field in (fw.Field(fw.Lattice([4])), fw.Field(fw.Lattice([4, 4]), fw.INTEGER)):
        with pytest.raises(fw.FieldwrightError, match="one integer for each event"):
            fw.Compaction(field)


@fw.kernel
def draw_events(x, out, random, first, series):
    own = random.of_event(first + x.coordinates[0], series)
    out[0, x], out[1, x] = own.uniform(), own.uniform()


def test_an_event_has_the_same_numbers_in_any_batch(backend):
    random = fw.Random(3)

    def drawn(first, count, series=0):
        out = fw.Field(fw.Lattice([count], ranks=1), indices=2)
        draw_events(out.domain, out, random, first, series)
        return out.to_numpy()

    whole = drawn(0, 40)
    assert np.array_equal(whole[33:], drawn(33, 7))
    assert len(np.unique([whole, drawn(0, 40, series=1)])) == 160
