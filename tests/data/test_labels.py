import pytest

from cxr_ray.data.details import first_value, plain_sex, plain_view, years
from cxr_ray.data.labels import LabelMap, matches, reading


@pytest.mark.parametrize(
    "label",
    [
        "Non-COVID pneumonia", "NonCOVID", "non_covid", "NoCovid", "no COVID-19", "Not covid",
        "COVID negative", "COVID-19 negative", "covid_neg", "COVID (negative)", "COVID: no",
        "COVID-19 RT-PCR negative", "COVID -ve", "COVID (-)", "COVID-", "CovidFree", "covid=0",
        "Negative for COVID-19", "negative COVID", "No evidence of COVID", "r/o COVID",
        "COVID ruled out", "COVID-19 not detected", "Pneumonia, not COVID", "COVID, excluded",
        "pneumonia without COVID", "No effusion, oedema or COVID", "Mass|No COVID",
        "Non\u2013COVID", "Non.COVID", "COVID-19 antigen negative", "PCR negative COVID",
        "covid/negative", "COVID-19 not suspected", "Pneumonia other than COVID", "COVID: 0.0",
    ],
)  # fmt: skip
def test_a_wildcard_takes_no_denial(label):
    assert reading(label, "*COVID*") == "denied"


@pytest.mark.parametrize(
    "label",
    ["No effusion, COVID", "no flu/COVID", "Not intubated COVID", "COVID serology negative"],
)
def test_no_wildcard_takes_what_can_be_read_both_ways(label):
    labels = LabelMap("s", ["normal", "covid"], {"*COVID*": "covid", "*": "normal"})
    assert labels.class_of(label) is None


@pytest.mark.parametrize(
    ("label", "pattern"),
    [
        *((label, "*COVID*") for label in [
            "COVID", "Pneumonia/Viral/COVID-19", "COVID-19, ARDS", "COVID positive", "a COVID case",
            "COVID with no effusion", "No effusion; COVID", "COVID, negative flu", "COVID no. 3",
            "COVID, negative for influenza", "influenza negative, COVID", "No change in COVID",
            "COVID 2020", "COVID=1.0", "COVID-19 - day 10",
        ]),
        ("Non-COVID pneumonia", "*pneumonia*"),
        ("Gram-negative pneumonia", "*pneumonia*"),
        ("Non-COVID pneumonia", "*non-covid*"),
        ("COVID negative", "*negative"),
        ("No Finding", "No *"),
        ("Effusion, free flowing", "*Effusion*"),
        ("Mass|Effusion", "*Effusion*"),
        ("AP [supine]?", "AP [*]?"),
    ],
)  # fmt: skip
def test_a_wildcard_takes_the_rest(label, pattern):
    assert matches(label, pattern)


def test_a_prefix_denies_too():
    assert not matches("Abnormal", "*normal*")
    assert not matches("atypical", "*typical")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("006M", 0.5), ("011M", 11 / 12), ("058Y", 58), ("073D", 0.2), ("026W", 0.5), ("45", 45),
        ("70 yrs", 70), ("70 years old", 70), ("70-year-old", 70), ("70 y/o", 70), ("70yo", 70),
        ("90+", 90), (">89", 89), ("90+ years", 90), ("45,5", 45.5), ("73.0", 73), ("0", 0),
        ("18 months", 1.5), ("1y 6m", 1.5), ("60-70", 65), ("60 to 70", 65),
        ("411", None), ("-1", None), ("1954-03-01", None), ("adult", None), ("n/a", None),
    ],
)  # fmt: skip
def test_ages(written, expected):
    assert years(first_value(written)) == pytest.approx(expected)


def test_free_text_is_no_view_or_sex():
    assert list(map(plain_view, ["ap supine", "pa", "jane doe"])) == ["AP SUPINE", "PA", "OTHER"]
    assert list(map(plain_sex, ["female", "m", "jane doe"])) == ["F", "M", "OTHER"]
