"""Files that do not cross between the host and the sandbox."""

import re
from collections.abc import Mapping
from typing import get_args

from dshd.wire.events.workspace import LISTED, LeftOut, Omission

SET_ASIDE = ".dshd-held"  # in the sandbox: the agent's versions of files that could not be merged

_SECRET = r"""(?ix) (?:^|/) (?:
    \.(?:ssh|aws|gnupg|kube|azure)/
  | (?: \.env(?:[.-](?!(?:.*\.)?(?:example|sample|template|dist)\Z)[^/]*)?
      | \.(?:envrc|netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|dev\.vars)
      | \.docker/config\.json | kubeconfig
      | id_(?:rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub\Z)[^/]*
      | \.?(?:secrets?|credentials)(?:\.(?:json|ya?ml|toml|ini|txt))?
      | (?:service[-_]?account|client_secret)[^/]*\.json
      | [^/]*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(?:\.backup)?)
    )\Z
)"""

looks_secret = re.compile(_SECRET).search


def summarise(reasons: Mapping[str, str]) -> tuple[LeftOut, ...]:
    """Group paths by why they were left out."""
    groups: dict[Omission, list[str]] = {
        why: sorted(path for path in reasons if reasons[path] == why) for why in get_args(Omission)
    }
    return tuple(
        LeftOut(why=why, paths=tuple(paths[:LISTED]), count=len(paths))
        for why, paths in groups.items()
        if paths
    )
