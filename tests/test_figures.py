"""`Figure` and `heatmap`, outside a report."""

from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr

from paperclaims import Figure, heatmap


def cells(figure):
    return {(row["y"], row["x"]): row["colour"] for row in figure.plots(figure.rows)[0].rows}


def test_each_cell_has_its_own_value_under_repeated_tokens():
    array = xr.DataArray([[1, 2, 3], [4, 5, np.inf]], dims=("layer", "position"))
    figure = heatmap(array.assign_coords(text=("position", [" a", "\n", " a"]), layer=[3, 7]))
    assert cells(figure) == {
        (3, "0: ·a"): 1,
        (3, "1: ↵"): 2,
        (3, "2: ·a"): 3,
        (7, "0: ·a"): 4,
        (7, "1: ↵"): 5,
        (7, "2: ·a"): None,
    }
    assert Figure.model_validate_json(figure.model_dump_json()) == figure


def test_prompts_are_averaged_and_other_axes_become_panels_on_one_scale():
    values = np.arange(24.0).reshape(2, 3, 2, 2)
    array = xr.DataArray(values, {"token": [" x", " x"]}, ("layer", "head", "prompt", "token"))
    figure = heatmap(array, quantity="logit")
    first, second = figure.plots(figure.rows)
    assert (first.title, second.title) == ("token 0: ·x", "token 1: ·x")
    assert cells(figure)[1, 2] == values[1, 2, :, 0].mean()
    assert first.range == second.range == (1, 22)
    assert figure.title == "Logit by layer and head"
    assert "mean over 2 prompts" in figure.caption


def test_an_axis_of_one_value_takes_neither_side_of_the_map():
    pattern = xr.DataArray(np.eye(2)[None], {"layer": [9], "position": [0, 1], "key": [0, 1]})
    figure = heatmap(pattern.assign_coords(key_text=("key", [" a", " b"])))
    assert cells(figure) == {(0, "0: ·a"): 1, (0, "1: ·b"): 0, (1, "0: ·a"): 0, (1, "1: ·b"): 1}
    assert figure.plots(figure.rows)[0].title == "layer 9"


def test_a_heat_map_shows_itself_and_is_saved_with_its_text_as_text(tmp_path):
    array = xr.DataArray([[1, -1]], {"layer": [0], "position": ["<b>&", '"\\']})
    figure = heatmap(array, title="A <title>", quantity='a "b" \\')
    words = set(ElementTree.fromstring(figure._repr_svg_()).itertext())
    assert {"A <title>", "0: <b>&", '1: "\\', 'a "b" \\'} <= words
    figure.save(tmp_path / "new/map.png")
    assert (tmp_path / "new/map.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"end it in \.svg"):
        figure.save(tmp_path / "map.txt")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 2)), "model.read"),
        (xr.DataArray([1, 2], dims="layer"), "needs two axes"),
        (xr.DataArray([["a"]]), "needs numbers"),
        (xr.DataArray(np.zeros((0, 2))), "needs numbers"),
        (xr.DataArray(np.zeros((300, 300))), "at most 50,000 cells"),
        (xr.DataArray(np.zeros((2, 2, 40))), "in 32 panels"),
    ],
)
def test_an_array_that_cannot_be_drawn_is_refused(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        heatmap(array)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "either a table or rows"),
        ({"table": "t", "kind": "heatmap"}, "needs a column as colour"),
        ({"rows": [{"a": 1}]}, "no column 'b'"),
        ({"rows": [{"a": "one", "b": 1}]}, "must hold numbers"),
        ({"table": "t", "color": "c"}, "color"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        Figure(**{"title": "t", "kind": "dots", "x": "a", "y": "b"} | fields)
