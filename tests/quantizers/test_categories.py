"""Category and boolean columns are learned, and come back in the table's own values."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kohonen_rs as kr

RNG = np.random.default_rng(0)
KIND = RNG.integers(3, size=300)
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(10 * KIND),
        "plan": pd.Categorical(np.array(["basic", "plus", "pro"])[KIND]),
        "paper": KIND == 1,
        "region": pd.Categorical(RNG.choice([10, 20], 300)),
    }
)
LIBRARIES = {
    "pandas": lambda frame: frame,
    "Arrow": lambda frame: pa.Table.from_pandas(frame),
    "pandas on Arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "Polars": lambda frame: pl.from_pandas(
        frame.astype({"region": str}).astype({"region": "category"})
    ),
    "Dask": lambda frame: dd.from_pandas(frame, 3),
}


def fitted(X=FRAME, scale="standard"):
    return kr.SOM((4, 3), scale=scale, random_state=0).fit(X)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_map(library):
    som, X = fitted(), LIBRARIES[library](FRAME)
    assert_allclose(fitted(X).weights_, som.weights_, atol=1e-9)
    assert_array_equal(np.asarray(som.predict(X)), som.predict(FRAME))


def test_units_speak_in_the_values_of_the_table():
    som = fitted()
    assert (som.n_features_in_, som.weights_.shape) == (4, (4, 3, 7))
    assert som.encoding_.feature_names[1:4] == ["plan=basic", "plan=plus", "plan=pro"]
    assert_allclose(som.weights_[..., 1:4].sum(axis=-1), 1)
    units = som.quantize(FRAME)
    assert list(units) == list(som.to_frame()) == list(FRAME)
    assert units.plan.tolist() == FRAME.plan.tolist()
    assert units.paper.tolist() == FRAME.paper.tolist()


@pytest.mark.parametrize("scale", [None, "standard", "minmax", "robust"])
@pytest.mark.parametrize("values", [2, 5, 40])
def test_a_category_weighs_as_much_as_a_number(scale, values):
    frame = pd.DataFrame({"a": RNG.normal(0, 50, 2000), "b": RNG.integers(values, size=2000)})
    table, book = (
        kr.SOM((2, 2), scale=scale).fit(frame := frame.astype({"b": "category"})).prepare(frame)
    )
    variances = (table.take(slice(None)) / book.space.scale).var(axis=0)
    assert variances[1:].sum() == pytest.approx(variances[0], rel=0.02)


def test_unseen_and_empty_values_are_missing():
    som = fitted(FRAME[FRAME.plan != "pro"])
    rows = FRAME[:4].assign(size=3.0, paper=False, region=10, plan=[None, "gold", " ", "pro"])
    assert len({som.score_samples(rows[at : at + 1])[0] for at in range(4)}) == 1


def test_values_match_whatever_their_type_and_order():
    som = fitted()
    shuffled = FRAME.plan.cat.reorder_categories(["pro", "basic", "plus"])
    for X in (
        FRAME.assign(plan=shuffled),
        FRAME.astype({"plan": str, "region": float}),
        FRAME[FRAME.columns[::-1]].astype({"region": str}),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
    ):
        assert_array_equal(som.predict(X), som.predict(FRAME))


@pytest.mark.parametrize("library", ["pandas", "Arrow", "Polars", "Dask"])
def test_impute_fills_only_the_gaps(library):
    gappy = FRAME.astype({"paper": "boolean"})[["region", "paper", "plan", "size"]]
    gappy.loc[:9, "plan"], gappy.loc[10:19, "paper"], gappy.loc[20:29, "size"] = None, None, None
    X = LIBRARIES[library](gappy)
    filled = fitted().impute(X)
    assert type(filled) is type(X)
    if library != "pandas":
        filled = filled.compute() if library == "Dask" else filled.to_pandas()
    assert list(filled) == list(gappy)
    assert filled.plan.tolist() == FRAME.plan.tolist()
    assert filled.paper.tolist() == FRAME.paper.tolist()
    assert filled["size"][30:].tolist() == FRAME["size"][30:].tolist()
    assert_allclose(filled["size"][20:30], FRAME["size"][20:30], atol=4)
    assert gappy.plan.isna().sum() == 10


@pytest.mark.parametrize(
    "kind", [kr.SOM, kr.AVQ, kr.LVQ, kr.SOMClassifier, kr.SOMClustering, kr.CounterPropagation]
)
def test_the_encoding_is_saved(kind, tmp_path):
    frame = FRAME.assign(band=pd.cut(FRAME["size"], 3))
    model = kind(random_state=0).fit(frame, KIND)
    model.save(tmp_path / "model")
    for twin in kr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict(frame), model.predict(frame))


def test_a_stream_learns_values_that_come_late():
    som = kr.SOM((4, 3), steps=1500, random_state=0).partial_fit(FRAME[KIND < 2])
    for _ in range(5):
        som.partial_fit(FRAME)
    assert set(som.to_frame().plan) == {"basic", "plus", "pro"}


def test_a_feature_weight_covers_a_whole_column():
    som = kr.SOM((3, 3), feature_weights=[1, 0, 1, 1]).fit(FRAME)
    assert_array_equal(som.predict(FRAME.assign(plan="basic")), som.predict(FRAME))


def test_identifiers_and_text_are_refused_by_name_without_a_quote():
    ids = [f"secret{i}" for i in range(300)]
    for column, advice in (
        (pd.Categorical(ids), "identifiers"),
        (pd.array(ids, "string"), "category"),
    ):
        with pytest.raises(ValueError, match=f"'who'.*{advice}") as caught:
            fitted(FRAME.assign(who=column))
        assert "secret" not in str(caught.value)


def test_a_map_of_numbers_refuses_categories():
    som = kr.SOM.from_weights([[0.0], [1.0]])
    for X in FRAME[["region"]], pa.Table.from_pandas(FRAME[["region"]]):
        with pytest.raises(ValueError, match="'region'"):
            som.predict(X)


def test_planes_show_values_and_not_codes():
    axes = kr.plot.component_planes(fitted(scale="robust"))
    assert [ax.get_title() for ax in axes] == list(FRAME)
    legend = axes[1].get_legend()
    shown = {text.get_text() for text in (legend.get_texts() if legend else axes[1].texts)}
    assert shown == {"basic", "plus", "pro"}
    axes[0].figure.canvas.draw()


def test_a_wild_cell_does_not_make_a_category_heavier():
    frame = FRAME[["size", "region"]].copy()
    clean = fitted(frame, None).scale_
    frame.loc[0, "size"] = 999_999
    assert_allclose(fitted(frame, None).scale_, clean, rtol=0.15)


def test_a_stream_does_not_save_identifiers_that_a_type_declares():
    frame = FRAME.assign(who=pd.Categorical([f"secret{i}" for i in range(300)]))
    with pytest.raises(ValueError, match="identifiers"):
        kr.SOM(scale="standard").partial_fit(frame[:20])


def test_a_column_of_unknown_values_is_named():
    with pytest.warns(UserWarning, match="none of the values in column 'plan'"):
        fitted().predict(FRAME.assign(plan=FRAME.plan.cat.codes))


def test_fractions_match_in_any_precision():
    frame = pd.DataFrame({"dose": pd.Categorical([0.1, 0.2, 0.3] * 9)})
    som = kr.SOM((3,)).fit(frame)
    assert_array_equal(som.predict(frame.astype(np.float32)), som.predict(frame))


def test_dask_partitions_may_declare_other_values():
    parts = dd.from_pandas(FRAME.astype({"plan": str}).sort_values("plan", ignore_index=True), 3)
    for X in parts.astype({"plan": "category"}), parts.categorize("plan"):
        assert fitted(X).encoding_.categories[1] == ["basic", "plus", "pro"]


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(FRAME["size"], 3),
        pd.Series(pd.Categorical(pd.to_datetime(KIND, unit="D"))),
        pd.Series(KIND).astype(str).astype("category"),
    ],
    ids=["intervals", "dates", "text"],
)
def test_impute_keeps_the_values_of_a_category(column):
    frame = FRAME.assign(extra=column)
    filled = fitted(frame).impute(frame.assign(extra=column.mask(frame.index < 9)))
    assert filled.extra.dtype == column.dtype
    assert filled.extra.notna().all()


def test_impute_keeps_integers_booleans_and_text():
    som = fitted(FRAME.assign(count=2**53 + 2 * KIND + 1, paper=FRAME.paper.astype(object)))
    assert som.encoding_.booleans == [2]
    frame = FRAME.assign(count=pd.array(2**53 + 2 * KIND + 1, "Int64")).astype({"region": str})
    frame.loc[0, ["count", "region"]] = None
    filled = som.impute(pa.Table.from_pandas(frame))
    assert filled["count"].to_pylist()[1:] == frame["count"][1:].tolist()
    assert set(filled["region"].to_pylist()) == {"10", "20"}
    on_arrow = LIBRARIES["pandas on Arrow"](FRAME.assign(plan=FRAME.plan.mask(FRAME.index < 9)))
    assert fitted().impute(on_arrow).plan.tolist() == FRAME.plan.tolist()
