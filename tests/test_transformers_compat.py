"""A private name that transformers drops must stop the program, and not leave a patch without effect."""

import runpy

import pytest

from innerproduct.base.errors import UserError
from innerproduct.formats import transformers_compat


@pytest.mark.parametrize(
    "name", ["modeling_utils.get_model_conversion_mapping", "core_model_loading.WeightTransform.was_used"]
)
def test_a_name_that_is_gone_is_named_at_import(name, monkeypatch):
    monkeypatch.delattr(f"transformers.{name}")
    with pytest.raises(UserError, match=f"has no .*{name.rpartition('.')[2]}, which innerproduct relies on"):
        runpy.run_path(transformers_compat.__file__)
