import pytest

from panorai_graph import InputError
from panorai_graph.formats.concepts import BUILT_IN, channels_for, check_proxies, read_concepts
from panorai_graph.formats.models import class_names
from panorai_graph.settings import Settings


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_proxies_are_classes_of_the_default_model(name):
    classes = class_names(Settings().cams.model)
    assert all(len(channels_for(proxy, classes)) == 1 for concept in read_concepts(name) for proxy in concept.proxies)


def test_a_proxy_prefers_the_class_that_it_names_first():
    channels = ["cask, barrel", "barrel, drum", "milk can"]
    assert [channels_for(proxy, channels) for proxy in ("barrel", "drum", "Milk_Can", "can")] == [[1], [1], [2], []]


def test_weights_are_normalised_and_a_misspelt_proxy_gets_a_suggestion(tmp_path):
    (tmp_path / "c.toml").write_text("[vessel]\nproxies = { barel = 3, can = 1 }")
    concepts = read_concepts(tmp_path / "c.toml")
    assert concepts[0].weights == [0.75, 0.25]
    with pytest.raises(InputError, match=r"'barel'.*Did you mean 'barrel'"):
        check_proxies(concepts, ["barrel, cask", "can"], "c.toml")


@pytest.mark.parametrize(
    "text", ["", "[a", "a = 1", "[a]\nproxy = {b = 1}", "[a]\nproxies = {b = -1}", "[a]\nproxies = {b = nan}", "[a]"]
)
def test_a_bad_concepts_file_is_named(tmp_path, text):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=r"c\.toml"):
        read_concepts(tmp_path / "c.toml")
