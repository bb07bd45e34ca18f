"""The public names of an installed corepy, with their parameters. Run it to record a release."""

import inspect
import json

import corepy
import corepy.testing


def parameters(function):
    """Each as NAME, NAME= if it is optional, *NAME, **NAME; `*` comes before keyword-only ones."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    words = []
    for p in found:
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + "=" * (p.default is not p.empty))
    return " ".join(words)


def public_names():
    names = {}
    for module in (corepy, corepy.testing):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            ours = getattr(value, "__module__", "").startswith("corepy")
            names[path] = parameters(value) if ours and callable(value) else None
            for base in value.__mro__ if ours and inspect.isclass(value) else ():
                for member in vars(base) if base.__module__.startswith("corepy") else ():
                    if not member.startswith("_"):
                        found = getattr(value, member, None)
                        signature = parameters(found) if inspect.isfunction(found) else None
                        names[f"{path}.{member}"] = signature
    return names


if __name__ == "__main__":
    print(json.dumps(public_names(), indent=0, sort_keys=True))
