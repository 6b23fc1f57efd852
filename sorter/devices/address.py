"""A network camera's address, with its password kept apart."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from sorter.errors import BadInputError


@dataclass(frozen=True)
class Address:
    """As text it shows only the scheme, host and port, since some cameras take the password in the path."""

    scheme: str
    place: str
    path: str = field(repr=False)
    user: str = field(repr=False)
    password: str = field(repr=False)

    @classmethod
    def parse(cls, source: str) -> Address:
        """The login ends at the last @, so a password may hold @, # or / as they are, or percent-encoded."""
        scheme, _, rest = source.strip().partition("://")
        login, _, rest = rest.rpartition("@")
        user, _, password = login.partition(":")
        place, path = re.split(r"(?=[/?]|$)", rest, maxsplit=1)
        try:
            url = urlsplit(f"//{place}")
            is_sound = (
                url.hostname and url.port != 0 and re.fullmatch(r"[\w.:\[\]-]+", place, re.ASCII) and "/" not in user
            )
        except ValueError:
            is_sound = False
        if not is_sound:
            raise BadInputError(
                f"camera.source cannot be read. Write it like {scheme}://user:password@192.168.1.64/path, "
                "with any @ in the path as %40."
            )
        return cls(scheme.lower(), place, quote(path, safe="/?&=%:;,+"), unquote(user), unquote(password))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.place}"

    @property
    def url_with_login(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" if self.user else ""
        return f"{self.scheme}://{login}{self.place}{self.path}"
