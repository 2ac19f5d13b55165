"""Ways in which files get damaged, as a Hypothesis strategy."""

from hypothesis import strategies as st


@st.composite
def damaged(draw, content):
    """Cut `content` short, or overwrite, drop or insert bytes in a few places."""
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        length = draw(st.sampled_from([0, 1, 1, 4, 64, len(content)]))
        content[start : start + length] = draw(
            st.binary(min_size=min(length, 64), max_size=min(length, 64))
            | st.binary(max_size=4)
            | st.sampled_from([b'"', b",", b";", b"\n", b"\0", b"\xff" * 4])
        )
    return bytes(content)
