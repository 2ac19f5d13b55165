from hypothesis import given
from hypothesis import strategies as st

from nearclass.io.names import distinct_names, file_names


def test_only_files_that_share_a_name_are_named_by_their_path():
    items = ["a/x.jpg", "b/X.jpg", "b/y.jpg", "a_x.jpg"]
    assert file_names(items) == ["a_x (2).jpg", "b_X.jpg", "y.jpg", "a_x.jpg"]


@given(st.lists(st.text("aA./\\ \0é:_") | st.sampled_from(["CON", "é" * 300, ".."]), max_size=8))
def test_any_texts_become_distinct_visible_names_of_one_part(texts):
    names = distinct_names(texts)
    assert len({name.casefold() for name in names}) == len(texts)
    for name in names:
        assert not set(name) & set("/\\\0:")
        assert not name.startswith(".")
        assert not name.endswith((".", " "))
        assert 0 < len(name.encode()) <= 255
        assert name != "CON"
