"""Knowing one of Omniglot's drawings by its name, whatever its alphabet's folder is called."""

import re

# In the order in which the characters are numbered, each with its count of them.
# fmt: off
ALPHABETS = {
    "Arcadian": 26, "Armenian": 41, "Asomtavruli_(Georgian)": 40, "Balinese": 24, "Bengali": 46,
    "Blackfoot_(Canadian_Aboriginal_Syllabics)": 14, "Braille": 26, "Cyrillic": 33,
    "Early_Aramaic": 22, "Syriac_(Estrangelo)": 23, "Anglo-Saxon_Futhorc": 29, "Futurama": 26,
    "Grantha": 43, "Greek": 24, "Gujarati": 48, "Hebrew": 22, "Japanese_(hiragana)": 52,
    "Inuktitut_(Canadian_Aboriginal_Syllabics)": 16, "Malay_(Jawi_-_Arabic)": 40,
    "Japanese_(katakana)": 47, "Korean": 40, "Latin": 26, "Alphabet_of_the_Magi": 20,
    "Mkhedruli_(Georgian)": 41, "Burmese_(Myanmar)": 34, "N_Ko": 33,
    "Ojibwe_(Canadian_Aboriginal_Syllabics)": 14, "Sanskrit": 42, "Tagalog": 17, "Tifinagh": 55,
    "Angelic": 20, "Atemayar_Qelisayer": 26, "Atlantean": 26, "Aurek-Besh": 26, "Avesta": 26,
    "Ge_ez": 26, "Glagolitic": 45, "Gurmukhi": 45, "Kannada": 41, "Keble": 26, "Malayalam": 47,
    "Manipuri": 40, "Mongolian": 30, "Old_Church_Slavonic_(Cyrillic)": 45, "Oriya": 46,
    "Syriac_(Serto)": 23, "Sylheti": 28, "Tengwar": 25, "Tibetan": 42, "ULOG": 26,
}
# fmt: on
CHARACTERS = [(name, n + 1) for name, count in ALPHABETS.items() for n in range(count)]
DRAWING = re.compile(r"character(\d\d)[/\\](\d{4})_\d\d\.\w+$")


def character_at(path: str) -> str | None:
    """The class of the built-in set. Both of the path's numbers must agree on it.

    >>> character_at("mine/character01/0394_07.png"), character_at("character02/0394_07.png")
    ('Greek/character01', None)
    """
    if not (found := DRAWING.search(path)) or not 0 < int(found[2]) <= len(CHARACTERS):
        return None
    alphabet, number = CHARACTERS[int(found[2]) - 1]
    return f"{alphabet}/character{number:02}" if number == int(found[1]) else None
