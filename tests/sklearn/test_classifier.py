import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import bnem
from bnem import BnemError
from bnem.sklearn import Classifier

NAIVE = {"variables": {"Ill": {}, "Cough": {"parents": ["Ill"]}, "Heat": {"family": "gaussian", "parents": ["Ill"]}}}
# The others fit dozens of times each. All of them pass with `check_estimator`.
QUICK_CHECKS = (
    *("check_estimators_unfitted", "check_estimators_overwrite_params", "check_n_features_in_after_fitting"),
    *("check_classifiers_regression_target", "check_supervised_y_no_nan", "check_supervised_y_2d", "check_fit1d"),
    *("check_estimators_empty_data_messages", "check_fit2d_1sample", "check_requires_y_none", "check_fit_idempotent"),
    *("check_classifier_data_not_an_array", "check_estimator_sparse_tag", "check_set_params", "check_dtype_object"),
    *("check_sample_weight_equivalence_on_dense_data", "check_sample_weights_shape"),
)


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    ill = random.random(150) < 0.4
    cough = np.where(ill ^ (random.random(150) < 0.1), "yes", "no")
    frame = pd.DataFrame(
        {"Cough": cough, "Heat": random.normal(37 + ill, 0.5).round(1)}, index=np.arange(150)[::-1] // 2
    )
    return frame.mask(random.random(frame.shape) < 0.1), pd.Series(np.where(ill, "yes", "no"), name="Ill")


def test_scikit_learns_own_checks():
    checks = [check for _, check in estimator_checks_generator(Classifier()) if check.func.__name__ in QUICK_CHECKS]
    assert len(checks) >= 10
    for check in checks:
        check(Classifier())


def test_text_and_blanks_go_in_as_they_are(rows):
    assert cross_val_score(Classifier(), *rows, cv=3, error_score="raise").mean() > 0.85


def test_it_answers_as_a_query_of_its_network_does_and_pickles(rows):
    classifier = pickle.loads(pickle.dumps(Classifier().fit(*rows)))
    new = pd.DataFrame({"Cough": ["yes", "never seen"], "Heat": [None, 38.0]})
    answers = [bnem.query(classifier.model_, given=given, target="Ill") for given in ({"Cough": "yes"}, {"Heat": 38})]
    expected = [answer["posterior"]["Ill"]["yes"] for answer in answers]
    assert classifier.predict_proba(new)[:, 1] == pytest.approx(expected)
    assert classifier.predict_proba(pyarrow.Table.from_pandas(new))[:, 1] == pytest.approx(expected)


@pytest.mark.parametrize("labels", [[False, True], [10, 9], [2.0, -1.0], ["NA", "?"], ["a", "A"]])
def test_labels_come_back_as_they_were_given(rows, labels):
    frame, ill = rows
    y = np.array(labels)[(ill == "yes").to_numpy(int)]
    pipeline = make_pipeline(StandardScaler(), Classifier()).fit(frame[["Heat"]].to_numpy(), y)
    assert pipeline.predict([[36.0], [39.0]]).tolist() == labels


def test_an_array_of_whole_numbers_holds_neither_states_nor_identifiers():
    X = np.column_stack([np.arange(40), np.arange(40) // 20, np.zeros(40)])
    assert Classifier().fit(X, X[:, 1]).predict([[3, -1, 0], [50, 2, 1]]).tolist() == [0, 1]


def test_many_numbered_classes_stay_classes():
    y = np.arange(300) % 30
    X = (y + np.random.default_rng(0).normal(0, 0.1, 300))[:, None]
    assert Classifier().fit(X, y).predict_proba(X).shape == (300, 30)


def test_a_given_model_is_fitted_with_its_own_edges(rows):
    frame, ill = rows
    search = GridSearchCV(Classifier(NAIVE), {"alpha": [1, 1000]}, scoring="neg_log_loss", cv=3, error_score="raise")
    best = search.fit(frame, ill).best_estimator_
    assert best.alpha == 1 and best.target_ == "Ill"
    by_hand = bnem.fit(NAIVE, frame.assign(Ill=ill.to_numpy()), alpha=1)
    assert best.model_.parameters() == pytest.approx(by_hand.parameters())


def test_a_given_model_need_have_no_table(rows):
    model = {"variables": {"Heat": {"family": "gaussian"}, "Ill": {"family": "logistic", "parents": ["Heat"]}}}
    assert Classifier(model).fit(*rows).score(*rows) > 0.75


def test_a_given_model_rules_out_no_unseen_row():
    frame = pd.DataFrame({"A": list("uuvv")})
    classifier = Classifier({"edges": [["Y", "A"]]}).fit(frame, ["p", "p", "q", "q"])
    assert classifier.predict_proba(frame[:1])[0] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("model", [None, NAIVE])
@pytest.mark.parametrize("unit", [1, 0.001])
def test_weights_shift_the_classes_whatever_their_unit(rows, model, unit):
    frame, ill = rows
    weights = np.where(ill == "yes", 3, 1) * unit
    fitted = Classifier(model).fit(frame, ill, sample_weight=weights)
    share = fitted.predict_proba(pd.DataFrame({"Cough": [None], "Heat": [None]}))[0, 1]
    assert share == pytest.approx(np.average(ill == "yes", weights=weights), abs=0.02)
    assert fitted.score(frame, ill) > 0.8


def test_it_has_the_keywords_that_its_errors_name(rows):
    frame, ill = rows
    coded = frame.fillna({"Heat": -999}).assign(Other=frame.Cough)
    with pytest.raises(BnemError, match='`missing="-999"`'):
        Classifier().fit(coded, ill)
    fitted = Classifier(missing=["-999"], exclude=["Other"]).fit(coded, ill)
    assert fitted.predict_proba(coded) == pytest.approx(Classifier().fit(frame, ill).predict_proba(frame))


def test_mistakes_are_named(rows):
    frame, ill = rows
    with pytest.raises(BnemError, match="X lacks Ill.* Heat"):
        Classifier(NAIVE).fit(frame[["Cough"]], ill)
    with pytest.raises(BnemError, match="which is the target"):
        Classifier(NAIVE, target="Cough").fit(frame, ill)
    with pytest.raises(BnemError, match="`alpha` smooths"):
        Classifier(alpha=2).fit(frame, ill)


def test_only_this_package_needs_scikit_learn():
    script = "import sys; sys.modules['sklearn'] = None; import bnem; bnem.learn; import bnem.sklearn"
    assert (
        "pip install scikit-learn"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
