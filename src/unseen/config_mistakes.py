"""What pydantic found wrong with a configuration, as one line with the nearest valid choice."""

from pydantic_core import ErrorDetails

from unseen.errors import suggest


def explain(errors: list[ErrorDetails], keys: list[tuple[str, ...]]) -> str:
    """For the first of the ``errors``. ``keys`` has the path of every valid key."""
    error = errors[0]
    path = tuple(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        moved = [".".join(key) for key in keys if key[-1] == path[-1]]
        siblings = [".".join(key) for key in keys if key[:-1] == path[:-1]]
        advice = suggest(".".join(path), moved or siblings) if siblings else ""
        return f"unknown key {_location(error['loc'])!r}. {advice}"
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
        return f"{_location(error['loc'])}: {message}" if path else message
    if error["type"] == "missing":
        return f"the key {_location(error['loc'])!r} is missing. Add it."
    if error["input"] is None:
        return f"the key {_location(error['loc'])!r} is empty. Fill it in."
    # A union reports one error for each of its members, under a path that ends in the member's name.
    known = {part for key in keys for part in key}
    where = _location(tuple(part for part in error["loc"] if isinstance(part, int) or part in known))
    related = [other for other in errors if other["loc"][:-1] == error["loc"][:-1] and path[-1] not in known]
    wanted = dict.fromkeys(_requirement(other) for other in related or [error])
    advice = ""
    if error["type"] == "literal_error":
        advice = suggest(error["input"], error["ctx"]["expected"].split("'")[1::2])
    return f"{where} is {error['input']!r:.80}, but should {', or '.join(wanted)}. {advice}"


def _requirement(error: ErrorDetails) -> str:
    if error["type"] in ("tuple_type", "list_type"):
        return "be a list"
    if error["type"] in ("model_type", "dict_type"):
        return "be a mapping of keys to values"
    return error["msg"].partition(" should ")[2].partition(", unable")[0] or f"not be ({error['msg']})"


def _location(parts: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
