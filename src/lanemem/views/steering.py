"""What became of a person's command, and how to go on."""

from lanemem.api.run import Dropped, Finished, Steered


def way_on(steered: Steered) -> str:
    if steered["live"]:
        return "The run takes it up."
    return f"Go on with: lanemem resume {steered['run']}"


def dropped(result: Dropped) -> str:
    lines = [f"Dropped the lane {result['lane']}."]
    if result["kept_on"]:
        lines[0] += f" Its work is kept on the branch {result['kept_on']}."
    if result["built_on"]:
        lines.append(f"These lanes built on it: {', '.join(result['built_on'])}.")
    if result["started_from"]:
        lines.append(
            f"These had its work, and changed none of its files: {', '.join(result['started_from'])}."
        )
    return "\n".join(lines)


def finished(result: Finished) -> str:
    lines = [f"Checked and merged your work on {result['lane']}. The lane is {result['status']}."]
    if result["pending"]:
        lines.append(f"These lanes have work to do: {', '.join(result['pending'])}. {way_on(result)}")
    return "\n".join(lines)
