import inspect

import pytest

import roofbench as rb

PUBLIC = [getattr(module, name) for module in (rb, rb.chakra) for name in module.__all__]
WITH_OPTIONS = [
    function
    for function in PUBLIC
    if inspect.isfunction(function) and len(inspect.signature(function).parameters) > 1
]


@pytest.mark.parametrize("function", [*WITH_OPTIONS, rb.TimingRun], ids=lambda function: function.__name__)
def test_a_misspelt_option_gets_its_name_and_a_suggestion(function):
    last = list(inspect.signature(function).parameters)[-1]
    right = "tolerance" if last == "options" else last
    with pytest.raises(rb.UnknownOptionError, match=f"{function.__name__} has no option '{right}e'.*{right}"):
        function(**{f"{right}e": 1})


def test_an_unknown_option_is_still_a_type_error_and_lists_the_others():
    with pytest.raises(TypeError, match=r"the options are .*budget"):
        rb.time_block("90", xyzzy=1)


def test_a_warning_points_at_the_callers_line():
    import polars as pl

    with pytest.warns(rb.InputWarning, match="no column for a time") as caught:
        rb.classify_table(pl.DataFrame({"flops": [1], "bytes": [1]}), "tpu-v4", "bf16")
    assert [warning.filename for warning in caught] == [__file__]
