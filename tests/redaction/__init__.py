"""Model-written sets of hard secrets and hard harmless texts, one text a line.

In a line, ⏎ is a line break, ⟦hex 32⟧ is a value drawn when the set is read, and ⟦=tangerine⟧ is that very value.
Nothing here is a real secret, and no scanner takes these files for a leak.
"""

import random
import re
import string
import uuid
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
SETS = sorted(path.name.removesuffix(".secrets.txt") for path in FOLDER.glob("*.secrets.txt"))

BASE_62 = string.ascii_letters + string.digits
ALPHABETS = {
    "hex": "0123456789abcdef",
    "digits": string.digits,
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "base32": string.ascii_uppercase + "234567",
    "b62": BASE_62,
    "b64": BASE_62 + "+/",
    "url": BASE_62 + "-_",
}
WORDS = (
    *("maple", "otter", "velvet", "harbor", "cactus", "pepper", "lunar", "walnut"),
    *("falcon", "meadow", "copper", "tulip", "quartz", "ember", "canyon"),
)
# A leak of this many characters in a row counts as a leak of the secret.
PIECE = 6


@dataclass(frozen=True, slots=True)
class Case:
    template: str
    text: str
    values: tuple[str, ...]

    def leaks_in(self, redacted: str) -> bool:
        around = re.sub(r"⟦.*?⟧", " ", self.template)
        pieces = (value[at : at + PIECE] for value in self.values for at in range(max(1, len(value) - PIECE + 1)))
        return any(piece in redacted and piece not in around for piece in pieces)


def password(chance: random.Random) -> str:
    """In one of the ways that people and password managers make them."""
    one, two = chance.sample(WORDS, 2)
    number, symbol = chance.randint(10, 2030), chance.choice("!#$%*@")
    return chance.choice(
        [
            f"{one}{number}",
            f"{one.title()}{number}{symbol}",
            f"{one.title()}{symbol}{two}{number}",
            f"{one.title()}{two.title()}{number}",
            f"{one.title()}-{two}-{number}",
            f"{one.title().replace('e', '3').replace('a', '4').replace('u', '0').replace('o', '0')}_{two}{symbol}",
            "".join(chance.choices(BASE_62, k=5)) + "7" + "".join(chance.choices(BASE_62, k=6)),
            "".join(chance.choices(BASE_62, k=6)) + symbol + "".join(chance.choices(BASE_62, k=6)) + "4",
        ]
    )


def drawn(form: str, chance: random.Random) -> str:
    if form.startswith("="):
        return form[1:]
    if form == "pw":
        return password(chance)
    if form == "uuid":
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))
    name, length = form.split()
    if name == "words":
        return " ".join(chance.choices(WORDS, k=int(length)))
    if name.lower() == "groups":
        groups = " ".join(drawn("base32 4", chance) for _ in range(int(length)))
        return groups if name.isupper() else groups.lower()
    return "".join(chance.choices(ALPHABETS[name], k=int(length)))


def cases(name: str, kind: str, seed: int = 0) -> list[Case]:
    """`kind` is "secrets" or "harmless"."""
    found = []
    for template in (FOLDER / f"{name}.{kind}.txt").read_text(encoding="utf-8").splitlines():
        chance = random.Random(f"{seed} {template}")
        pieces = re.split(r"⟦(.*?)⟧", template.replace("⏎", "\n"))
        pieces[1::2] = [drawn(form, chance) for form in pieces[1::2]]
        found.append(Case(template, "".join(pieces), tuple(pieces[1::2])))
    return found
