"""However a data set is saved, it gives one model; however it is damaged, a clear error."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import nearclass as nc
from damage import damaged
from nearclass.io import match_columns, read_attributes, read_features, read_labels
from toy_files import ARRAYS, CLASSES, CODES, ITEMS, TABLES, X, table, write_csv

pytestmark = pytest.mark.filterwarnings("ignore:.*left out:UserWarning")

EXPECTED = nc.PrototypeClassifier().fit(X, CODES).predict_proba(X)
BOOKKEEPING = {
    "split": ["train", "val"] * 12,
    "taken": [f"2024-03-{day + 1:02}" for day in range(24)],
    "patientID": [100 + n // 2 for n in range(24)],
    "label_id": (CODES + 10).tolist(),
    "site": ["north"] * 12 + ["south"] * 12,
    "weather": ["sun", "sun", "rain", "fog"] * 6,
}
spellings = st.sampled_from([str, str.upper, str.title, " {} ".format])


@st.composite
def saved_table(draw, folder):
    columns = {"embedding": X.tolist()} if draw(st.booleans()) else table()
    columns[draw(st.sampled_from(["label", "class", "y", "species"]))] = CLASSES
    columns[draw(st.sampled_from(["path", "file_name", "photo"]))] = ITEMS
    columns |= {name: BOOKKEEPING[name] for name in draw(st.sets(st.sampled_from([*BOOKKEEPING])))}
    spell, order = draw(spellings), draw(st.permutations(sorted(columns)))
    columns = {name if name == "patientID" else spell(name): columns[name] for name in order}
    path = folder / draw(st.sampled_from([*TABLES]))
    style = {}
    if TABLES[path.name] is write_csv:
        style = {
            "delimiter": draw(st.sampled_from(",;\t|")),
            "decimal": draw(st.sampled_from(".,")),
            "ending": draw(st.sampled_from(["\n", "\r\n", "\r"])),
            "encoding": draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])),
        }
    TABLES[path.name](path, columns, **style)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@settings(max_examples=150)
@given(st.data())
def test_any_table_gives_the_same_model_or_names_the_option(folder, data):
    path = data.draw(saved_table(folder))
    try:
        source = read_features(path)
    except ValueError as refusal:
        source = str(refusal)
    if isinstance(source, str):
        assert "--label-column" in source
        assert "species" in source.lower()
        source = read_features(path, label_column="species")
    assert (source.items, source.labels) == (ITEMS, CLASSES)
    model = nc.PrototypeClassifier()
    model.fit(match_columns(source, model), source.labels)
    found = model.predict_proba(match_columns(source, model))
    np.testing.assert_allclose(found, EXPECTED, atol=1e-4)
    later = read_features(data.draw(saved_table(folder)), model=model)
    if later.columns and source.columns:
        np.testing.assert_allclose(model.predict_proba(match_columns(later, model)), found)


@pytest.mark.parametrize("name", TABLES)
def test_vectors_may_come_first(folder, name):
    TABLES[name](folder / name, {"embedding": X.tolist(), "label": CLASSES})
    np.testing.assert_array_equal(read_features(folder / name).features, X)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("heading", ["id", "index", "centroid"])
def test_vectors_under_a_heading_like_an_ids_are_the_features(folder, name, heading):
    TABLES[name](folder / name, {heading: X.tolist(), "label": CLASSES})
    np.testing.assert_array_equal(read_features(folder / name).features, X)


@pytest.mark.parametrize("name", ARRAYS)
@given(names=st.sampled_from([("X", "y"), ("FEATURES", "Labels"), ("x_train", "y_train")]))
def test_any_file_of_arrays_gives_the_same_data(folder, name, names):
    ARRAYS[name](folder / name, dict(zip(names, (X, CODES), strict=True)))
    data = read_features(folder / name)
    np.testing.assert_array_equal(data.features, X)
    assert data.labels == CODES.tolist()


WRITERS = {name: (write, table(path=ITEMS, label=CLASSES)) for name, write in TABLES.items()}
WRITERS |= {name: (write, {"X": X, "y": CODES}) for name, write in ARRAYS.items()}
WRITERS["a.npy"] = np.save, X
WRITERS["sparse.npz"] = sparse.save_npz, sparse.csr_array(X)


@pytest.mark.filterwarnings("ignore::UserWarning")  # of what was left out, or from the libraries
@pytest.mark.parametrize("name", WRITERS)
@given(data=st.data(), read=st.sampled_from([read_features, read_labels, read_attributes]))
def test_a_damaged_file_is_read_or_refused_by_name(folder, name, data, read):
    write, content = WRITERS[name]
    if not (whole := folder / f"whole-{name}").exists():
        write(whole, content)
    (path := folder / f"damaged-{name}").unlink(missing_ok=True)
    path.write_bytes(data.draw(damaged(whole.read_bytes())))
    try:
        result = read(path)
    except ValueError as error:
        result = str(error)
    assert not isinstance(result, str) or name in result
    if hasattr(result, "features"):
        assert np.isfinite(result.features).all()
        assert len(result.features) == len(result.items)
