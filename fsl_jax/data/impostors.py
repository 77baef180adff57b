"""Classes that only imitate another, such as forgeries, as their names tell them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from fsl_jax.errors import InputError, some_of
from fsl_jax.naming import argument

FALSE = r"forg[a-z]*|fakes?|spoof[a-z]*|impost[eo]rs?|counterfeits?"
ROLES = re.compile(rf"(?<![a-z])({FALSE}|real|genuine|org|orig|original|live)(?![a-z])|[\W_]")
SUFFIX_STARTS = re.compile(r"(?<=[^\W_])(?=[\W_])|(?<=\d)(?=[^\W\d])")


def impostors_by_suffix(names: Collection[str], suffix: str) -> dict[str, str]:
    """From a class to its impostors. An empty suffix says that there are none."""
    known = {name.casefold(): name for name in names}
    ending = [name for name in names if suffix and name.casefold().endswith(suffix.casefold())]
    found = {name: known.get(name.casefold().removesuffix(suffix.casefold())) for name in ending}
    if suffix and not found:
        raise InputError(
            f"no class has a name that ends in {suffix}, as {argument('impostors')} says"
        )
    if orphans := [name for name, imitated in found.items() if not imitated or imitated in found]:
        raise InputError(
            f"the classes that these impostors imitate are missing: {some_of(orphans)}"
        )
    return {str(imitated): name for name, imitated in found.items()}


def require_unrelated(names: Collection[str]) -> None:
    """Impostors that passed for classes would spoil both training and its measures."""
    if len(related := _by_role(names)) > 1:  # one pair, such as plant and fake_plant, is ordinary
        first, second = related[0]
        raise InputError(f"{first} and {second} look related. {_advice(first, second)}")


def require_together(splits: Mapping[str, Sequence[str]]) -> None:
    """A model that trains on one of two related classes has seen much of the other."""
    split_of = {name: split for split, names in splits.items() for name in names}
    for first, second in _by_role(split_of) or _by_common_suffix(split_of):
        if split_of[first] != split_of[second]:
            raise InputError(
                f"{first} and {second} look related, and would be in different splits "
                f"({split_of[first]} and {split_of[second]}). {_advice(first, second)}"
            )


def _advice(first: str, second: str) -> str:
    remedy = f"name it {first}_forg, and give {argument('impostors', '_forg')}"
    if second.startswith(first):
        remedy = f"give {argument('impostors', second.removeprefix(first))}"
    return (
        f"If {second} holds impostors of {first}, {remedy}. "
        f"If they are unrelated, give {argument('impostors', '')}"
    )


def _by_role(names: Collection[str]) -> list[tuple[str, str]]:
    """Such as `017_real` and `forged_017`."""
    false = {name for name in names if re.search(rf"(?<![a-z])({FALSE})(?![a-z])", name.lower())}
    true = {ROLES.sub("", name.lower()): name for name in names if name not in false}
    stems = {name: ROLES.sub("", name.lower()) for name in sorted(false)}
    return [(true[stem], name) for name, stem in stems.items() if stem and stem in true]


def _by_common_suffix(names: Collection[str]) -> list[tuple[str, str]]:
    """Such as `017` and `017_f`, if half of the classes pair up so."""
    by_suffix = defaultdict[str, list[tuple[str, str]]](list)
    for name in sorted(names):
        for cut in (found.start() for found in SUFFIX_STARTS.finditer(name)):
            if name[:cut] in names:
                by_suffix[name[cut:]].append((name[:cut], name))
    pairs = max(by_suffix.values(), key=len, default=[])
    return pairs if 4 * len(pairs) >= max(len(names), 8) else []
