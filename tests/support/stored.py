"""mypy takes stored results to be of their types. Here they are held to that, key by key."""

from typeguard import CollectionCheckStrategy, check_type

from innerproduct.results.stored import Numbers, steps_of


def conforms(value, kind):
    return check_type(value, kind, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)


def typed(numbers):
    """The keys of a step's result are the step's own."""
    models = {
        name: {key: value for key, value in model.items() if key not in steps_of(model)}
        for name, model in numbers["models"].items()
    }
    conforms(numbers | {"models": models}, Numbers)
    return numbers
