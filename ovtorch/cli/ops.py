"""`ovtorch ops`."""

from collections import defaultdict

import ovtorch
from ovtorch.cli.output import AsJson, print_json, print_table


def ops(as_json: AsJson = False) -> None:
    """List the supported ops and their versions.

    Examples:
      ovtorch ops
      ovtorch ops --json
    """
    versions = defaultdict(list)
    for op_type, version in sorted(ovtorch.supported_ops(), key=lambda key: (key[0].lower(), len(key[1]), key[1])):
        versions[op_type].append(version)
    if as_json:
        print_json({"ops": [{"type": op_type, "versions": found} for op_type, found in versions.items()]})
    else:
        title = f"{len(versions)} op types in {sum(map(len, versions.values()))} versions"
        print_table(title, ["op", "versions"], [(op_type, ", ".join(found)) for op_type, found in versions.items()])
